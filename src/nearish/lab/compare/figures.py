"""Numbers and ids as the tables, the plots and the verdict write them."""

from nearish.lab.compare.pair import SIDES, Facts

LONGEST = 60  # characters of an id, a title or a name


def number(value: float | None, digits: int = 2, sign: str = "") -> str:
    """Counts in full, and other values to so many decimals. A bare 0 is exactly zero."""
    if value is None:
        return "-"
    if value == 0:
        return "0"
    return f"{value:{sign},}" if isinstance(value, int) else f"{value:{sign},.{digits}f}"


def small(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}"


def percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def interval(effect: Facts | None, digits: int = 2) -> str:
    """A mean with its confidence interval, where it has one of any width."""
    if effect is None:
        return "-"
    mean = number(effect["mean"], digits, "+")
    return mean if effect["low"] == effect["high"] else f"{mean} ± {number(effect['high'] - effect['mean'], digits)}"


def short(text: object, longest: int = LONGEST) -> str:
    return str(text) if len(str(text)) <= longest else f"{str(text)[: longest - 3]}..."


def item(facts: Facts) -> str:
    return short(facts["id"]) + (f" ({short(facts['title'])})" if facts["title"] else "")


def names(facts: Facts) -> dict[str, str]:
    return {side: facts["indexes"][side]["name"] for side in SIDES}


def causes(facts: Facts) -> dict[str, str]:
    """What each effect is called. At one precision, what is left to differ in the vectors is their values."""
    a, b = (facts["indexes"][side] for side in SIDES)
    return {
        "total": "whole difference",
        "start": "start node",
        "edges": "edges, items and vectors" if a["own"] or b["own"] else "edges",
        "precision": "vectors" if a["precision"] == b["precision"] else "precision",
        "other_start": "an arbitrary start",
        "control": "control: another seed",
    }
