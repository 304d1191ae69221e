"""Queries a second at each recall for several searchers, timed in turns on one thread."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

from threadpoolctl import threadpool_limits

from nearish.lab.timing import MODES, Searcher, batch_speed, single_speed, speed_at, trial
from nearish.lab.truth import Truth

SCOUTS = 200  # queries that find roughly where a ladder crosses a recall, before all of them confirm it
HOPELESS = 1.5  # so many times slower than its rival, a setting is not worth more time

Trial = Callable[[Any], tuple[float, float]]
Speeds = dict[tuple[str, float], float]
"""Queries a second by mode and recall; 0 where no setting reached the recall."""


@dataclass(frozen=True)
class Rung:
    setting: Any
    recall: float
    rough_speed: float


def crossing(ladder: Sequence[Any], scout: Trial, confirm: Trial, target: float, floor: float) -> list[Rung]:
    """The rungs just under and just over the target; none if the ladder ends, or gets slower than `floor`, first."""

    def climb(measure: Trial, start: int) -> int | None:
        slow = 0
        for step in range(start, len(ladder)):
            recall, speed = measure(ladder[step])
            if recall >= target:
                return step
            slow += speed < floor
            if slow == 2:  # one slow pass may be the machine's doing
                break
        return None

    if scout(ladder[0])[0] == 1:
        return [Rung(ladder[0], *scout(ladder[0]))]
    over = climb(scout, 0)
    if over is None and floor == 0 and scout(ladder[-1])[0] > target - 0.005:
        over = len(ladder) - 1  # so near that the scouts may be wrong
    if over is None or (over := climb(confirm, over)) is None:
        return []
    while over and confirm(ladder[over - 1])[0] >= target:
        over -= 1
    return [Rung(setting, *confirm(setting)) for setting in ladder[max(0, over - 1) : over + 1]]


def rough_speed(rungs: list[Rung], target: float) -> float:
    return speed_at([(rung.recall, rung.rough_speed) for rung in rungs], target) or 0


def crossings(searcher: Searcher, truth: Truth, floors: dict[float, float]) -> dict[float, list[list[Rung]]]:
    """For each target recall, the crossings of the ladders that could be the searcher's fastest."""
    scouts = truth.first(SCOUTS)
    scout, confirm = cache(partial(trial, searcher, scouts)), cache(partial(trial, searcher, truth))
    if not searcher.ladders:
        return {target: [[Rung(target, target, scout(target)[1])]] for target in floors}
    searcher.batch(scouts.queries, searcher.ladders[0][0])  # a first call may load code and touch pages
    found: dict[float, list[list[Rung]]] = {target: [] for target in floors}
    for target, floor in floors.items():
        # The last ladder is the surest to arrive, and its speed then cuts the others short.
        for ladder in reversed(searcher.ladders):
            if rungs := crossing(ladder, scout, confirm, target, floor):
                found[target].append(rungs)
                floor = max(floor, rough_speed(rungs, target) / HOPELESS)
        found[target] = [rungs for rungs in found[target] if rough_speed(rungs, target) >= floor]
    return found


def timed(searcher: Searcher, truth: Truth, rungs: list[Rung], mode: str, target: float) -> float:
    def speed(rung: Rung) -> float:
        if mode == "single":
            return single_speed(searcher, truth.queries, rung.setting)
        return batch_speed(searcher, truth.queries, rung.setting, rung.rough_speed)

    return speed_at([(rung.recall, speed(rung)) for rung in rungs], target) or 0


def race(
    searchers: dict[str, Searcher],
    truth: Truth,
    targets: Sequence[float],
    rounds: int,
    field: Collection[str] = (),
    winner_only: bool = False,
) -> dict[str, Speeds]:
    """Each searcher's best speed over the rounds. They take turns, so that a slow spell falls on all of them.

    `field` names the searchers of which only the best matters: one far behind is timed once,
    or with `winner_only` perhaps not at all.
    """
    speeds: dict[str, Speeds] = {name: dict.fromkeys(product(MODES, targets), 0) for name in searchers}
    with threadpool_limits(1):
        found, floors = {}, dict.fromkeys(targets, 0.0)
        for name, searcher in searchers.items():
            pruned = winner_only and name in field
            found[name] = crossings(searcher, truth, floors if pruned else dict.fromkeys(targets, 0.0))
            for target in targets if pruned else ():
                floors[target] = max(
                    [floors[target], *(rough_speed(r, target) / HOPELESS for r in found[name][target])]
                )
        for turn, target, mode, name in product(range(rounds), targets, MODES, searchers):
            best = speeds[name][mode, target]
            if turn and name in field and best * HOPELESS < max(speeds[rival][mode, target] for rival in field):
                continue
            passes = [timed(searchers[name], truth, rungs, mode, target) for rungs in found[name][target]]
            speeds[name][mode, target] = max([best, *passes])
    return speeds
