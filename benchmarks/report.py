"""Results as they come: a line for people, and a JSON line for programs."""

import json
import platform
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from benchmarks.race import Speeds
from nearish.jobs import cores
from nearish.lab.truth import Truth


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


@dataclass(frozen=True)
class Report:
    path: Path
    misses: list[str]
    suite: str = ""
    dataset: str = ""
    started: str = time.strftime("%Y-%m-%dT%H:%M:%S")

    def about(self, suite: str, dataset: str) -> Self:
        print(f"\n{suite}, {dataset}", flush=True)
        return replace(self, suite=suite, dataset=dataset)

    def _write(self, line: str, record: dict[str, Any]) -> None:
        print(f"  {line}", flush=True)
        context = {"run": self.started, "machine": platform.machine(), "cores": cores()}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            print(json.dumps(context | {"suite": self.suite, "set": self.dataset} | record), file=file)

    def figures(self, entrant: str, **figures: Any) -> None:
        shown = "  ".join(f"{name} {_shown(value)}" for name, value in figures.items())
        self._write(f"{entrant:<20} {shown}", {"entrant": entrant} | figures)

    def speeds(self, entrant: str, speeds: Speeds, **figures: Any) -> None:
        self.figures(entrant, **{f"{mode}@{at}": round(speed) for (mode, at), speed in speeds.items()}, **figures)

    def check(
        self, what: str, value: float, least: float | None = None, most: float | None = None, **more: Any
    ) -> None:
        """A figure against its target, which is either a `least` or a `most`."""
        met, target = (value >= least, f">= {least}") if least is not None else (value <= most, f"<= {most}")
        details = ", ".join(f"{name} {_shown(detail)}" for name, detail in more.items())
        line = f"{what}: {value:.2f} (target {target}{'; ' * bool(details)}{details})"
        if not met:
            self.misses.append(f"{self.suite}, {self.dataset}: {line}")
        record = {"check": what, "value": float(value), "target": target, "met": bool(met)}
        self._write(f"{'ok  ' if met else 'MISS'} {line}", record | more)

    def ratios(
        self, speeds: dict[str, Speeds], ours: str, rivals: Collection[str], least: dict[str, float], label: str = ""
    ) -> None:
        """Our speed over the best rival's at each recall, against a target for each mode."""
        for mode, at in speeds[ours] if rivals else ():
            best = max(rivals, key=lambda rival: speeds[rival][mode, at])
            what = f"{label}{ours} / {best}, {mode} at {at}"
            mine, theirs = speeds[ours][mode, at], speeds[best][mode, at]
            if theirs:
                self.check(what, mine / theirs, least[mode], qps=round(mine), rival_qps=round(theirs))
            else:
                self.figures(what, qps=round(mine), undecided="no rival reached this recall")

    def promise(self, what: str, truth: Truth, found: Any, asked: float) -> None:
        """The recall delivered, in standard errors above the recall asked for."""
        recalls = truth.recalls(found)
        error = max(recalls.std(ddof=1) / np.sqrt(len(recalls)), 1 / truth.neighbors.size)
        what = f"{what}recall@{truth.k} over {asked}, in standard errors"
        self.check(what, (recalls.mean() - asked) / error, least=-3, recall=float(recalls.mean()))
