"""A comparison's figures as headed tables of text, which the terminal and the HTML report both show."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nearish.lab.compare.effects import MEASURES
from nearish.lab.compare.figures import causes, interval, item, names, number, percent, short, small
from nearish.lab.compare.pair import SIDES, Facts

Table = list[list[str]]
"""A row of headings, then the rows. The first column holds labels."""

Cells = Mapping[str, Callable[[Any], object]]


@dataclass(frozen=True)
class Section:
    key: str
    heading: str
    text: Sequence[str]
    tables: Sequence[Table]


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else number(value)


def _table(corner: str, headings: Sequence[str], columns: Sequence[Any], cells: Cells) -> Table:
    """A column for each of some records, and a row for each of `cells`."""
    return [[corner, *headings], *([label, *(_shown(cell(each)) for each in columns)] for label, cell in cells.items())]


def _turned(table: Table) -> Table:
    return [list(row) for row in zip(*table, strict=True)]


def _by_side(facts: Facts, key: str, cells: Cells) -> Table:
    return _table("", list(names(facts).values()), [facts[key][side] for side in SIDES], cells)


def _listed(values: Mapping[str, object]) -> Table:
    return [["", ""], *([label, _shown(value)] for label, value in values.items())]


def start_names(facts: Facts) -> list[str]:
    called = {side: f"start of {name}" for side, name in names(facts).items()}
    return [(called | {"both": "common start", "arbitrary": "arbitrary start"})[each["of"]] for each in facts["starts"]]


def _indexes(facts: Facts) -> Section:
    queries = facts["queries"]
    asked = ("stored item" if queries["first_item"] else "query vector") + "s" * (queries["count"] > 1)
    text = (
        f"Items in both: {facts['shared_items']:,}. Searched with {queries['count']:,} {asked}, at k = {queries['k']}."
    )
    labels = {"dim": "dimensions", "count": "items", "own": "items that the other lacks"}
    columns = [
        {key: str(index[key]) for key in ("kind", "metric", "precision", "seed")}
        | {label: number(index[key]) for key, label in labels.items()}
        | {name: short(value) for name, value in index["options"].items()}
        for index in facts["indexes"].values()
    ]
    rows = [[label, *(column.get(label, "-") for column in columns)] for label in columns[0] | columns[1]]
    return Section("indexes", "Indexes", [text, *facts["notes"]], [[["", *names(facts).values()], *rows]])


WORK: Cells = {
    "expanded": lambda walk: walk["expanded"],
    "evaluated": lambda walk: walk["evaluated"],
    "missing lists": lambda walk: walk["missing"],
    "page reads": lambda walk: walk["page_reads"],
    "recall": lambda walk: f"{walk['recall']:.4f}",
}


def _results(facts: Facts) -> Section:
    results = facts["results"]
    text = (
        f"The answers share {percent(results['overlap'], 2)} of their items (at least "
        f"{percent(results['least_overlap'], 0)}), and are the same in the same order for "
        f"{percent(results['identical_share'])} of the queries. Work is the mean for a query; speed is on one thread."
    )
    cells: Cells = {
        "effort": lambda side: "by recall" if side["effort"] is None else side["effort"],
        **{label: cell for label, cell in WORK.items() if facts["traversal"] or label != "missing lists"},
        "bytes read": lambda side: round(side["bytes_read"]),
        "queries a second": lambda side: number(side["queries_a_second"], 0),
    }
    return Section("results", "Results", [text], [_by_side(facts, "results", cells)])


def _size(facts: Facts) -> Section:
    cells: Cells = {
        "source nodes": lambda size: size["sources"],
        "edges": lambda size: size["edges"],
        "distinct destinations": lambda size: size["destinations"],
        "mean degree": lambda size: size["mean_degree"],
        "unreachable nodes": lambda size: size["unreachable"],
        "mean in-degree": lambda size: size["in_degree"]["mean"],
        "least in-degree": lambda size: size["in_degree"]["least"],
        "greatest in-degree": lambda size: size["in_degree"]["greatest"],
        "nodes with no edge in": lambda size: size["in_degree"]["zero"],
    }
    text = [] if facts["sample"] is None else [f"Parts 1 to 5 cover a sample of {len(facts['sample']):,} sources."]
    return Section("size", "1. Size", text, [_by_side(facts, "size", cells)])


def _neighbourhood(facts: Facts) -> Cells:
    a, b = names(facts).values()
    return {
        f"degree in {a}": lambda node: node["degree_a"],
        f"degree in {b}": lambda node: node["degree_b"],
        "shared": lambda node: node["shared"],
        "Jaccard": lambda node: number(node["jaccard"], 3),
    }


def _overlap(facts: Facts) -> Section:
    overlap, control = facts["overlap"], facts["verdict"]["control"]
    spreads = {"shared neighbours": (overlap["shared"], 2), "Jaccard": (overlap["jaccard"], 4)}
    spreads |= {"Jaccard of the control": (control["jaccard"], 4)} if control else {}
    rows = [[label, *(number(each, digits) for each in spread.values())] for label, (spread, digits) in spreads.items()]
    tables = [[["", "mean", "least", "greatest"], *rows]]
    if least := overlap["least_alike"]:
        tables.append(_turned(_table("least alike", list(map(item, least)), least, _neighbourhood(facts))))
    text = (
        f"Nodes with edges in both graphs: {overlap['sources']:,}. With the same neighbours: {overlap['identical']:,}."
    )
    return Section("overlap", "2. Overlap per node", [text], tables)


def _starts(facts: Facts) -> Section:
    cells: Cells = {
        "same rank": lambda node: node["same_rank"],
        "mean rank movement": lambda node: node["mean_movement"],
        "largest rank movement": lambda node: node["largest_movement"],
    }
    text = [f"The {name} is {item(start)}." for name, start in zip(start_names(facts), facts["starts"], strict=True)]
    table = _table("", start_names(facts), facts["start_neighbourhoods"], {**_neighbourhood(facts), **cells})
    return Section("starts", "3. The start nodes' neighbourhoods", [" ".join(text)], [table])


def _distances(facts: Facts) -> Section:
    edges = facts["edge_distances"]
    values = {
        "shared edges": edges["edges"],
        "mean absolute difference": small(edges["mean_difference"]),
        "largest absolute difference": small(edges["largest_difference"]),
        "mean relative difference": small(edges["mean_relative_difference"]),
    }
    return Section("distances", "4. Shared edges' distances", [], [_listed(values)])


def _ranking(facts: Facts) -> Section:
    everywhere, first = facts["ranking"]["neighbourhoods"], facts["queries"]["first_item"]
    cells: Cells = {
        "candidates in either list": lambda node: node["candidates"],
        "same rank": lambda node: node["same_rank"],
        "mean rank difference": lambda node: node["mean_rank_difference"],
        "largest rank difference": lambda node: node["largest_rank_difference"],
        "mean distance difference": lambda node: small(node["mean_distance_difference"]),
    }
    values = {
        "shared candidates, in all neighbourhoods": everywhere["occurrences"],
        "with the same rank": percent(everywhere["same_rank_share"], 2),
        "nodes with identical ranking": f"{everywhere['identical_nodes']:,} of {everywhere['nodes']:,}",
        "largest displacement": everywhere["largest_displacement"],
    }
    text = f"Candidates are ranked by their distance to {item(first) if first else 'the first query'}."
    tables = [_table("around", start_names(facts), facts["ranking"]["starts"], cells), _listed(values)]
    return Section("ranking", "5. Ranking by distance to one query", [text], tables)


def walk_names(facts: Facts) -> list[str]:
    return [f"{graph} from {start}" for graph in names(facts).values() for start in start_names(facts)]


def _traversal(facts: Facts) -> Section:
    traversal = facts["traversal"]
    cells: Cells = {
        "queries with one path in both graphs": lambda paths: percent(paths["same_path_share"]),
        "earliest hop at which the others part": lambda paths: paths["earliest_hop"],
        "median hop at which they part": lambda paths: number(paths["median_hop"], 1),
    }
    tables = [
        _turned(_table("walk", walk_names(facts), traversal["walks"], WORK)),
        _table("from", start_names(facts), traversal["parting"], cells),
    ]
    return Section("traversal", "6. Traversal", [f"Means for a query at effort {traversal['effort']}."], tables)


def _verdict(facts: Facts) -> Section:
    effects, tables = facts["verdict"]["effects"], []
    if effects:
        rows = [
            [label, *(interval(effects[name][cause], 4 if name == "recall" else 2) for name in MEASURES)]
            for cause, label in causes(facts).items()
            if effects["evaluated"][cause]
        ]
        tables.append(
            [["{b} less {a}".format_map(names(facts)), *(name.replace("_", " ") for name in MEASURES)], *rows]
        )
    return Section("verdict", "7. Verdict", facts["verdict"]["text"], tables)


def sections(facts: Facts) -> Iterator[Section]:
    yield from (_indexes(facts), _results(facts))
    if facts["traversal"]:
        yield from (each(facts) for each in (_size, _overlap, _starts, _distances, _ranking, _traversal, _verdict))
