"""What an index is asked to be, checked once."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from nearish.codecs.store import METRICS, PRECISIONS
from nearish.errors import InputError
from nearish.kernels.scratch import MAX_DIM, MAX_K
from nearish.kinds import KINDS
from nearish.kinds.base import Option


def checked_number(name: str, value: Any, allowed: Option) -> Any:
    """`value` as a plain int or float, if it is allowed."""
    least, most, step = allowed
    fits = isinstance(value, Integral if step else Real) and not isinstance(value, bool)
    if not (fits and least <= value <= most and not (step and value % step)):
        kind = {0: "a number", 1: "an integer"}.get(step, f"a multiple of {step}")
        span = f"of {least:,} or more" if most == math.inf else f"from {least:,} to {most:,}"
        raise InputError(f"{name} must be {kind} {span}; got {value!r}")
    return int(value) if step else float(value)


def checked_recall(recall: Any) -> float:
    if isinstance(recall, bool) or not (isinstance(recall, Real) and 0 < float(recall) <= 1):
        raise InputError(f"recall must be a number above 0 and at most 1, such as 0.95; got {recall!r}")
    return float(recall)


def _check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")


def _bytes(memory: Any) -> int:
    if not isinstance(memory, str):
        return int(checked_number("memory", memory, Option(1, 2**63, 0)))
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?", memory.strip().lower())
    if not match:
        raise InputError(f'memory must be a number of bytes or a size such as "2GB"; got {memory!r}')
    return _bytes(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


@dataclass(frozen=True)
class Settings:
    dim: int
    metric: str
    kind: str = "auto"
    precision: str = "float32"
    recall: float = 0.95
    memory: Any = None  # in bytes once checked
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    max_k: int = MAX_K  # up to which recall is measured

    def __post_init__(self) -> None:
        _check_choice("metric", self.metric, METRICS)
        _check_choice("kind", self.kind, ["auto", *KINDS])
        _check_choice("precision", self.precision, PRECISIONS)
        known = KINDS[self.kind].OPTIONS if self.kind in KINDS else {}
        for name in self.options.keys() - known.keys():
            hint = f"its options are {', '.join(known)}" if known else "it has none; name a kind to set its options"
            raise InputError(f"kind {self.kind!r} has no option {name!r}: {hint}")
        options = {name: value for name, value in self.options.items() if value is not None}
        self.__dict__.update(
            dim=checked_number("the number of dimensions", self.dim, Option(1, MAX_DIM)),
            recall=checked_recall(self.recall),
            memory=None if self.memory is None else _bytes(self.memory),
            seed=checked_number("seed", self.seed, Option(0, 2**63 - 1)),
            max_k=checked_number("max_k", self.max_k, Option(1, MAX_K)),
            options={name: checked_number(name, value, known[name]) for name, value in options.items()},
        )
        if self.options:
            KINDS[self.kind].check_options(self.options, self.dim)
