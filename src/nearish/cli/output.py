"""Tables for people and JSON for programs, on standard output. Users' text is shown, never interpreted."""

import datetime
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from nearish.terminal import grid
from nearish.terminal import printable as printable


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size(count: float) -> str:
    power = min(4, int(math.log10(max(count, 1))) // 3)
    return f"{count / 1000**power:.{int(power > 0)}f} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def _json_ready(value: Any) -> Any:
    match value:
        case float() if not math.isfinite(value):
            return None  # JSON has no NaN
        case None | str() | int() | float():
            return value
        case dict():
            return {key: _json_ready(each) for key, each in value.items()}
        case list() | tuple():
            return [_json_ready(each) for each in value]
        case datetime.date() | datetime.time():
            return value.isoformat()
    return str(value)


def to_json(value: Any) -> str:
    return json.dumps(_json_ready(value))


def result(as_json: bool, facts: dict[str, Any], sentence: str) -> None:
    say(to_json(facts) if as_json else sentence)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> None:
    print(grid(headings, rows, right), flush=True)
