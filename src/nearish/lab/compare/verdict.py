"""Part 7 in words."""

from collections.abc import Iterator

from nearish.lab.compare.figures import causes, interval, item, names, number, percent
from nearish.lab.compare.pair import Facts

WORK = {"evaluated": ("evaluates", "candidates"), "page_reads": ("reads", "pages")}
FACTORS = ("start", "edges", "precision")


def verdict(facts: Facts) -> list[str]:
    """Paragraphs. Every difference is b's figure less a's."""
    found = facts["verdict"]
    dead_ends = f"up to {percent(found['dead_ends'])} of a walk's expansions met a node with no adjacency list"
    if found["withheld"]:
        return [
            f"No verdict: {dead_ends}. The walks die where the edge table ends, so their work says nothing about the "
            "whole graphs. Export the edges of every node to get one. Parts 1 to 5 hold for the lists that are there."
        ]
    paragraphs = [" ".join(_work(facts, measure)) for measure in WORK]
    paragraphs += [" ".join(each(facts)) for each in (_single_queries, _start, _control, _recall)]
    if found["dead_ends"]:
        paragraphs.append(f"Some lists are missing: {dead_ends}, so the whole graphs would do a little more work.")
    paragraphs.append(
        "Each ± is a 95% confidence interval over the queries."
        if facts["queries"]["count"] > 1
        else "One query gives no confidence intervals; give more before drawing a general conclusion."
    )
    return [each for each in paragraphs if each]


def _is_clear(effect: Facts) -> bool:
    """Whether its interval leaves out zero."""
    return bool(effect["mean"] and (effect["low"] is None or effect["low"] > 0 or effect["high"] < 0))


def _parts(facts: Facts, measure: str) -> dict[str, Facts]:
    effects, called = facts["verdict"]["effects"][measure], causes(facts)
    return {f"the {called[factor]}": effects[factor] for factor in FACTORS if effects[factor]}


def _work(facts: Facts, measure: str) -> Iterator[str]:
    (a, b), (verb, things) = names(facts).values(), WORK[measure]
    effects, parts = facts["verdict"]["effects"][measure], _parts(facts, measure)
    total = effects["total"]
    if not any(part["mean_absolute"] for part in parts.values()):
        yield f"{b} {verb} as many {things} as {a} for every query: {number(effects['a'], 1)} on average."
        return
    means = f"{number(effects['b'], 1)} against {number(effects['a'], 1)} a query, a difference of {interval(total)}"
    if _is_clear(total):
        share = percent(abs(total["mean"]) / effects["a"]) + " " if effects["a"] else ""
        yield f"{b} {verb} {share}{'more' if total['mean'] > 0 else 'fewer'} {things} than {a}: {means}."
        cause = max(parts, key=lambda name: parts[name]["mean"] * total["mean"])
        yield f"The largest part comes from {cause}." if _is_clear(parts[cause]) else "No one cause stands out."
    else:
        yield f"{b} {verb} as many {things} as {a}, as far as these queries can tell: {means}."
    yield f"By cause: {'; '.join(f'{name} {interval(part)}' for name, part in parts.items())}."


def _single_queries(facts: Facts) -> Iterator[str]:
    total, parts = facts["verdict"]["effects"]["evaluated"]["total"], _parts(facts, "evaluated")
    if total["mean_absolute"] and facts["queries"]["count"] > 1:
        more, fewer = percent(total["more_share"]), percent(total["less_share"])
        yield f"Query by query, {names(facts)['b']} evaluates more candidates on {more} and fewer on {fewer}."
        moves = "; ".join(f"{name} {number(part['mean_absolute'])}" for name, part in parts.items())
        yield f"The mean size of a query's change, in either direction, is by cause: {moves}."


def _change(facts: Facts, effect: str) -> str:
    changes = {things: facts["verdict"]["effects"][measure][effect] for measure, (_, things) in WORK.items()}
    return " and ".join(f"{things} by {interval(change)}" for things, change in changes.items())


def _start(facts: Facts) -> Iterator[str]:
    (a, b), (first, second) = names(facts).values(), facts["starts"]
    if second["of"] == "arbitrary":
        yield f"Both start from {item(first)}, so the start node explains none of the difference."
        yield f"Starting {a} from an arbitrary node, {item(second)}, changes {_change(facts, 'other_start')}."
    else:
        yield f"Here {a} starts from {item(first)}, and {b} from {item(second)}."


def _control(facts: Facts) -> Iterator[str]:
    control, effects = facts["verdict"]["control"], facts["verdict"]["effects"]["evaluated"]
    if control is None:
        yield "There is no control, so nothing shows how far two builds differ by chance."
        yield "To get one, give a second build of the first index as the control."
        return
    chance, edges = effects["control"], effects["edges"]
    yield f"The control, another build of {names(facts)[control['of']]}, changes {_change(facts, 'control')}."
    yield f"The mean size of its change to one query's candidates is {number(chance['mean_absolute'])}."
    if edges["mean_absolute"] and edges["low"] is not None:
        beyond = _is_clear(edges) and min(map(abs, (edges["low"], edges["high"]))) > max(-chance["low"], chance["high"])
        yield f"The effect of the {causes(facts)['edges']} on candidates is " + (
            "larger than that of a rebuild." if beyond else "not clearly larger than that of a rebuild."
        )


def _recall(facts: Facts) -> Iterator[str]:
    (a, b), recall = names(facts).values(), facts["verdict"]["effects"]["recall"]
    both = f"{recall['b']:.4f} for {b} and {recall['a']:.4f} for {a}"
    yield f"Recall@{facts['queries']['k']} is {both}, a difference of {interval(recall['total'], 4)}."
