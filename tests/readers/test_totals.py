"""A spreadsheet's row of totals is no item."""

import pytest

import nearish


def test_a_row_of_totals_is_named_and_the_word_total_is_kept(tmp_path):
    path, rows = tmp_path / "items.csv", "id,dim_0,dim_1,dim_2\na,1,2,3\nb,4,5,6.5\n"
    path.write_text(rows + "Total,5,7,9.5\n")
    with pytest.raises(nearish.InputError, match=r"line 4.*adds up the others"):
        nearish.build(path, metric="dot")
    path.write_text(rows + "total,0.3,-1,2\n")
    assert nearish.read(path).ids.tolist() == ["a", "b", "total"]
