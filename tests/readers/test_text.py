"""CSV, JSON Lines and word vectors, as databases, spreadsheets and people write them."""

import csv
import datetime
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nearish import InputError, NearishError, read
from nearish.readers import lines

VECTORS = [[0.5, -2.0, 3.25], [4.0, 0.125, 6.0]]
CLEAN = 'id,name,embedding\n007,tea,"[0.5,-2,3.25]"\n12,café,"[4,0.125,6]"\n'
WIDE = "id,name,dim_0,dim_1,dim_2\n007,tea,0.5,-2,3.25\n12,café,4,0.125,6\n"
BARE = CLEAN.replace('"', "")
TABS = "id\tname\tembedding\n007\ttea\t[0.5,-2,3.25]\n12\tcafé\t[4,0.125,6]\n"


def contents(name, text, /, **options):
    """Vectors, ids and attributes as lists, having checked that batches give the same."""
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    found = []
    for parts in (list(read(name, **options).batches()), [read(name, **options)]):
        vectors = np.concatenate([part.vectors for part in parts]).tolist()
        ids = None if parts[0].ids is None else [each for part in parts for each in part.ids.tolist()]
        columns = None if parts[0].attributes is None else pa.concat_tables(part.attributes for part in parts)
        found.append((vectors, ids, columns and columns.to_pydict()))
    assert found[0] == found[1]
    return found[0]


SAME = {
    "pgvector": CLEAN,
    "SQL Server": CLEAN.replace("0.5,-2,3.25", "5.0000000e-001,-2.0000000e+000,3.2500000e+000"),
    "Python lists": CLEAN.replace("0.5,-2,3.25", "0.5, -2, 3.25"),
    "Postgres arrays": CLEAN.replace("[", "{").replace("]", "}"),
    "NumPy's print": CLEAN.replace("0.5,-2,3.25", " 0.5  -2.\n  3.25").replace("4,0.125,6", "4. 0.125 6. "),
    "no quotes": BARE,
    "tabs": TABS,
    "semicolons": TABS.replace("\t", ";"),
    "bars": TABS.replace("\t", "|"),
    "spaces after commas": CLEAN.replace("id,name,", "id, name, ")
    .replace(",t", ", t")
    .replace(",c", ", c")
    .replace(',"', ', "'),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": TABS.encode("utf-16"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Products, as of Q3\n\n" + CLEAN,
    "padded title": "Products,,\n,,\n" + CLEAN,
    "sep": "sep=;\n" + TABS.replace("\t", ";"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "sqlcmd": (
        "id   ,name  ,embedding\n-----,------,---------\n007  ,tea   ,[0.5,-2,3.25]   \n"
        "12   ,café  ,[4,0.125,6]     \n\n(2 rows affected)\n"
    ),
    "psql": TABS.replace("\t", "|") + "(2 rows)\n",
    "wide": WIDE,
    "wide from pandas": WIDE.replace("dim_", ""),
    "numbered from 1": WIDE.replace("dim_0,dim_1,dim_2", "1,2,3"),
    "decimal commas": WIDE.replace(",", ";").replace(".", ","),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_an_ordinary_file_reads_like_a_clean_one(text):
    assert contents("v.csv", text) == (VECTORS, ["007", "12"], {"name": ["tea", "café"]})


def test_compression_and_other_encodings():
    expected = contents("v.csv", CLEAN)
    assert contents("v.csv.gz", gzip.compress(CLEAN.encode())) == expected
    assert contents("v.csv", CLEAN.encode("cp1252"), encoding="cp1252") == expected


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("bcp.txt", "5\t[0.5,-2,3.25]\r\n9\t[4,0.125,6]\r\n", [5, 9]),
        ("bcp.csv", "5,[0.5,-2,3.25]\n9,[4,0.125,6]\n", [5, 9]),
        ("alone.csv", "[0.5,-2,3.25]\n[4,0.125,6]\n", None),
        ("alone.tsv", "embedding\n[0.5,-2,3.25]\n\n[4,0.125,6]\n(2 rows)\n", None),
        ("matrix.csv", "0.5,-2,3.25\n4,0.125,6\n", None),
        ("matrix.txt", "0.5 -2 3.25\n4 0.125 6\n", None),
        ("named.csv", "a,0.5,-2,3.25\nb,4,0.125,6\n", ["a", "b"]),
        ("frame.csv", pd.DataFrame(VECTORS, [5, 9]).to_csv(), [5, 9]),
        ("frame.csv", pd.DataFrame(VECTORS).to_csv(index=False), None),
        ("points.csv", "id,x,y,z\n5.0,0.5,-2,3.25\n9.0,4,0.125,6\n", [5, 9]),
        ("arrays.jsonl", "[0.5,-2,3.25]\n[4,0.125,6]", None),
        (
            "v.jsonl",
            '\ufeff{"id":"007","v":[0.5,-2,3.25]}\r\n\r\n{"v":[4,0.125,6],"id":"2024-01-01"}',
            ["007", "2024-01-01"],
        ),
        ("glove.txt", '007 0.5 -2 3.25\n" 4 0.125 6\n', ["007", '"']),
        ("glove.txt", "NULL 0.5 -2 3.25\n. . . 4 0.125 6\n", ["NULL", ". . ."]),
        ("word2vec.txt", "2 3\n1 0.5 -2 3.25\nnan 4 0.125 6\n", ["1", "nan"]),
        ("fasttext.vec", "2 3\r\n, 0.5 -2 3.25 \r\n\xa0 4 0.125 6 \r\n", [",", "\xa0"]),
        ("numbers.vec", "1 0.5 -2 3.25\n2.0 4 0.125 6\n", ["1", "2.0"]),
    ],
)
def test_vectors_and_ids_need_no_flags(name, text, ids):
    assert contents(name, text) == (VECTORS, ids, None)


def test_a_first_column_that_may_be_ids_is_not_guessed_from_two_rows():
    with pytest.raises(InputError, match="--no-id"):
        contents("v.csv", "1,0.5\n2,1.5\n")
    assert contents("v.csv", "1,0.5\n2,1.5\n", id=0) == ([[0.5], [1.5]], [1, 2], None)
    assert contents("v.csv", "1,0.5\n2,1.5\n", id=False)[0] == [[1, 0.5], [2, 1.5]]
    assert contents("v.csv", "".join(f"{row},0.5,1.5\n" for row in range(20)))[1] == list(range(20))


def test_the_last_row_can_change_a_columns_type(small_batches):
    rows = "".join(f'{row},{row},1.50,NA,NA,,2024-01-01,true,"[1]"\n' for row in range(100))
    text = f'id,a,b,c,d,e,f,g,v\n{rows}007,0.5,cheap,3,US,4,2024-01-02 10:00,False,"[1]"\n'
    _, ids, columns = contents("v.csv", text)
    assert ids[99:] == ["99", "007"]
    assert {name: values[99:] for name, values in columns.items()} == {
        "a": [99.0, 0.5],
        "b": ["1.50", "cheap"],
        "c": [None, 3],
        "d": ["NA", "US"],
        "e": [None, 4],
        "f": [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 2, 10)],
        "g": [True, False],
    }
    assert contents("v.csv", text, columns=["a"], text=["a"])[2]["a"][99:] == ["99", "0.5"]


def test_json_keys_can_come_late_and_nest(small_batches):
    records = [{"values": [row], "metadata": {"day": "2024-01-01", "n": 1}} for row in range(100)]
    records.append({"values": [0.5], "metadata": {"day": "never", "n": 1.5}, "tags": ["2024-01-01"]})
    _, _, columns = contents("v.jsonl", "\n".join(map(json.dumps, records)))
    assert {name: values[99:] for name, values in columns.items()} == {
        "metadata.day": ["2024-01-01", "never"],
        "metadata.n": [1.0, 1.5],
        "tags": [None, ["2024-01-01"]],
    }
    text = '{"v": [1]}\n' * 100 + '{"v": [1], "late": 1, "odd": 1}\n{"v": [1], "odd": "x"}\n'
    assert contents("v.jsonl", text, columns=["late"])[2] == {"late": [None] * 100 + [1, None]}
    with pytest.raises(InputError, match="'lat'"):
        contents("v.jsonl", text, columns=["lat"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.csv", 'id,v\n1,NULL\n2,"[1,2]"\n3,\n'),
        ("v.csv", "id,v0,v1\n1,,\n2,1,2\n3,,\n"),
        ("v.jsonl", '{"id":1,"v":null}\n{"id":2,"v":[1,2]}\n{"id":3}\n'),
    ],
)
def test_skip_null(name, text):
    assert contents(name, text, skip_null=True) == ([[1, 2]], [2], None)


STARTS = {  # each is 60 lines
    "v.csv": "Title\n\nid,note,v\n" + '1,"two\nlines","[1,2]"\n\n' * 19,
    "bare.csv": "1,[1,2]\n" * 60,
    "wide.csv": "id,v0,v1\n" + "1,1.5,2\n" * 59,
    "v.jsonl": '{"id": 1, "n": 1, "v": [1, 2]}\n\n' * 30,
    "v.vec": "w 1 2\n" * 60,
}


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("v.csv", '2,x,"[1,2,3]"', "3 values and the others have 2"),
        ("v.csv", '2,x,"[1,two]"', "'two'"),
        ("v.csv", '2,x,"[1,nan]"', "NaN"),
        ("v.csv", '2,x,"[1,1e99]"', "float32"),
        ("v.csv", '2,x,"[1,..., 5]"', "shortened"),
        ("v.csv", "2,x,", "skip_null"),
        ("v.csv", ',x,"[1,2]"', "id"),
        ("v.csv", "2,x", "2 fields"),
        ("v.csv", '2,x,y,"[1,2]"', "4 fields"),
        ("v.csv", '2,x,"[1,2', "quote"),
        ("v.csv", '2,\udce9,"[1,2]"', "UTF-8"),
        ("bare.csv", "2," + ("[" + "1.0000000e+000," * 20)[:256], "sqlcmd keeps 256"),
        ("wide.csv", "2,1,n/a", "'n/a'"),
        ("wide.csv", "2,1,", "'v1'"),
        ("v.jsonl", '{"id": 2, "v": [1, 2', "JSON"),
        ("v.jsonl", '{"id": 2, "v": [1]}', "1 values"),
        ("v.jsonl", '{"id": 2, "v": [1, "x"]}', "'v'"),
        ("v.jsonl", '{"id": 2, "n": "x", "v": [1, 2]}', "'n'"),
        ("v.jsonl", '{"v": [1, 2]}', "id"),
        ("v.jsonl", "null", "JSON object"),
        ("v.jsonl", '{"v": ' + "[" * 100_000 + "]" * 100_000 + "}", "JSON object"),
        ("v.vec", "w 1", "1 values"),
        ("v.vec", "w 1 2 3", "3 values"),
        ("v.vec", "w 1 x", "'x'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_is_named_by_file_and_line(name, line, message, small_batches):
    Path(name).write_bytes(f"{STARTS[name]}{line}\n".encode(errors="surrogateescape"))
    for use in (lambda source: source.vectors, lambda source: list(source.batches())):
        with pytest.raises(NearishError, match=f"{name}, line 61: .*{message}"):
            use(read(name))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("v.csv", "", "is empty"),
        ("v.jsonl", "\n", "is empty"),
        ("v.csv", "id,v\n", "no rows"),
        ("v.csv", "id,name\n1,tea\n", "no vectors.*'id', 'name'"),
        ("v.csv", "id,v,v\n1,[1],[2]\n", "two columns named 'v'"),
        ("v.csv", "a0,a1,b0,b1\n1,2,3,4\n", r"'a\*', 'b\*'"),
        ("v.csv", "id,v\n1," + ("[" + "1.0000000e+000," * 20)[:256], "line 2.*sqlcmd"),
        ("v.csv", "id,v,name\n1," + ("[" + "1.0000000e+000," * 20)[:256] + ",tea", "line 2.*sqlcmd"),
        ("v.csv", "a,NULL\nb,[1,2]\n", "line 1.*null"),
        ("v.csv", "1.5," * 20_000 + "1", "limit is 16,384"),
        ("v.csv", "[" + "1," * 5000 + "1]", "5,001 dimensions"),
        ("v.csv", "x" * 300_000, "line 1.*longer than the limit"),
        ("v.json", '[\n{"v": [1]}\n]', "one JSON document"),
        ("v.jsonl", "".join(f'{{"{row}":1}}\n' for row in range(17_000)), "different keys"),
        ("v.vec", "3 2\na 1 2\n", "says 3"),
        ("v.vec", "3 999999999\na 1 2\n", "dimensions"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_says_why(name, text, message, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 100_000)
    monkeypatch.setattr(lines, "SAMPLE_BYTES", 1 << (16 if name == "v.csv" else 20))
    with pytest.raises(NearishError, match=message):
        contents(name, text)


@settings(max_examples=30, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.text('a,;"\n\t[1] ', max_size=12).map("x{}x".format), min_size=1, max_size=40), st.sampled_from(",;\t")
)
def test_any_text_comes_back_from_pythons_writer(small_batches, notes, delimiter):
    with Path("written.csv").open("w", newline="") as file:
        rows = [[row, note, [row, 0.5]] for row, note in enumerate(notes)]
        csv.writer(file, delimiter=delimiter).writerows([["id", "note", "v"], *rows])
    expected = ([row[2] for row in rows], list(range(len(notes))), {"note": notes})
    assert contents("v.csv", Path("written.csv").read_bytes()) == expected


def test_a_quote_inside_a_field_is_text(small_batches):
    text = "id\tnote\tv\n" + "".join(f'{row}\t5" nail\t[1,2]\n' for row in range(51))
    assert contents("v.tsv", text)[2] == {"note": ['5" nail'] * 51}


STRAYS = [
    ['"Open', '"Other" story'],
    ['"Foo" bar', "plain"],
    ['"Open', 'a 12"'],
    ['"Open', "plain", "plain", 'closed"', 'said "hi" twice'],
    ["plain", '"Open'],
    ['"', '"', '""x'],
]


@pytest.mark.parametrize("titles", STRAYS)
@pytest.mark.parametrize("before", [0, 40])
@pytest.mark.parametrize(
    "row",
    [
        "{0}\t{1}\t[{0},0.5]\n",
        "{0},{1},[{0},0.5]\r\n",
        "{0}|[{0},0.5]|{1}\n",
        "{0}   ,  {1}   ,  [{0},0.5]\n",
        "{0};{1};{0}.0;0.5\n",
    ],
)
def test_an_export_without_quotes_keeps_every_row_and_quote(small_batches, row, before, titles):
    titles = ["plain"] * before + titles
    text = "".join(row.format(number, title) for number, title in enumerate(titles))
    vectors, ids, columns = contents("v.csv", text, id=0)
    assert (vectors, ids) == ([[number, 0.5] for number in range(len(titles))], list(range(len(titles))))
    assert list(columns.values()) == [titles]


def test_a_stray_quote_in_the_first_rows_makes_all_quotes_text(small_batches):
    titles = ['"Foo" bar', '"Whole"', *["plain"] * 40, '"Whole"', '""']
    text = "id\ttitle\tv\n" + "".join(f"{row}\t{title}\t[1,2]\n" for row, title in enumerate(titles))
    assert contents("v.tsv", text)[2] == {"title": titles}


@pytest.mark.parametrize("vector", ['"[1,2]"', "[1,2]"])
def test_a_stray_quote_leaves_the_quoted_fields_around_it_alone(small_batches, vector):
    titles = {'"a, b"': "a, b", '"5" nail': '"5" nail', '"two\nlines"': "two\nlines"}
    text = "id,title,v\n" + "".join(f"1,{title},{vector}\n" for title in titles) * 20
    assert contents("v.csv", text)[2] == {"title": list(titles.values()) * 20}


def test_a_separator_inside_quotes_is_not_the_files():
    assert contents("v.csv", '"a; b",0.5,-2,3.25\n"c; d",4,0.125,6\n') == (VECTORS, ["a; b", "c; d"], None)


def test_a_file_that_ends_inside_quoted_text_is_cut_short():
    with pytest.raises(InputError, match="line 3: a quote is never closed"):
        contents("v.csv", 'v0,v1,note\n0.5,1.5,tea\n0.5,1.5,"cut sh')


@pytest.mark.parametrize(("word", "mark", "between"), [("", ".", ","), ("word,", ".", ","), ("word,", ",", ";")])
def test_a_header_numbered_from_one_is_no_item(word, mark, between):
    text = f"{word}1,2,3,4\n" + f"{word and 'tea,'}0.5,1.5,-2.5,3\n" * 2
    assert contents("v.csv", text.replace(",", between).replace(".", mark))[0] == [[0.5, 1.5, -2.5, 3]] * 2


def test_a_first_row_that_counts_from_one_among_integers_is_an_item():
    assert contents("v.csv", "1,2,3,4\n5,6,7,8\n")[0] == [[1, 2, 3, 4], [5, 6, 7, 8]]
    assert contents("v.csv", "a,1,2,3\nb,4,5,6.5\n")[1] == ["a", "b"]


def test_a_repeated_key_is_not_taken_for_a_dimension():
    text = "".join(f"{row // 2},0.5,1.5\n" for row in range(20))
    with pytest.raises(InputError, match="may be ids or a dimension"):
        contents("v.csv", text)
    assert contents("v.csv", text, id=0)[0] == [[0.5, 1.5]] * 20
    assert contents("v.csv", "1,2,5\n1,3,4\n")[0] == [[1, 2, 5], [1, 3, 4]]


def test_integers_of_nineteen_digits_are_numbers_if_they_fit():
    columns = contents("v.csv", f"a,b,c,v\n{2**63 - 1},{2**63},{2**62},[1]\n1,1,0.5,[1]\n")[2]
    assert columns == {"a": [2**63 - 1, 1], "b": [str(2**63), "1"], "c": [str(2**62), "0.5"]}


def test_lines_are_told_from_rows_beside_a_null_vector():
    assert contents("v.tsv", '1\t"Open\t[1,0]\n2\t12"\tNULL\n3\tx\t[0,1]\n', skip_null=True)[1] == [1, 3]
    assert contents("v.csv", 'id|v|t\n1|[1,0]|"a\n||b"\n2|[0,1]|c\n')[2] == {"t": ["a\n||b", "c"]}
