"""Part 7's figures: a difference in work, shared out among the start node, the edges and the vectors.

All eight combinations of the three are walked. A factor's effect is its Shapley value: the change that swapping it
makes, averaged over the orders in which the three can be swapped. For each query, the effects add up to the difference.
"""

import math
from itertools import permutations
from statistics import NormalDist

import numpy as np

from nearish.lab.compare.pair import Facts
from nearish.memory import Array

FACTORS = ("edges", "start", "precision")  # the axes of a cube; the last axis is the queries
MEASURES = ("expanded", "evaluated", "page_reads", "recall")
CONFIDENCE = 0.95


def _student(degrees: int) -> float:
    """The two-sided quantile of Student's t: exact for one or two degrees, then by Cornish and Fisher's expansion."""
    if degrees == 1:
        return math.tan(math.pi * CONFIDENCE / 2)
    if degrees == 2:
        return CONFIDENCE * math.sqrt(2 / (1 - CONFIDENCE**2))
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    terms = (z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return float(sum(term / degrees**power for power, term in enumerate(terms)))


def estimate(differences: Array) -> Facts:
    """The mean of a difference for each query, with its confidence interval, and how it falls on single queries."""
    count, mean = len(differences), float(differences.mean())
    margin = _student(count - 1) * float(differences.std(ddof=1)) / math.sqrt(count) if count > 1 else None
    return {
        "mean": mean,
        "low": None if margin is None else mean - margin,
        "high": None if margin is None else mean + margin,
        "mean_absolute": float(np.abs(differences).mean()),
        "more_share": float((differences > 0).mean()),
        "less_share": float((differences < 0).mean()),
    }


def shares(cube: Array) -> dict[str, Array]:
    """Each factor's part of `cube[1, 1, 1] − cube[0, 0, 0]`."""
    orders = list(permutations(range(len(FACTORS))))
    sums = np.zeros((len(FACTORS), cube.shape[-1]))
    for order in orders:
        corner = [0] * len(FACTORS)
        for factor in order:
            before = cube[tuple(corner)]
            corner[factor] = 1
            sums[factor] += cube[tuple(corner)] - before
    return dict(zip(FACTORS, sums.round(12) / len(orders), strict=True))  # tenths of recall must cancel exactly


def effects(cube: Array, arbitrary: bool, control: Array | None) -> Facts:
    """An `arbitrary` second start is no part of the difference: both sides use the first, and it is reported apart."""
    actual = cube[:, [0, 0]] if arbitrary else cube
    differences = {"total": actual[1, 1, 1] - actual[0, 0, 0]} | shares(actual)
    differences |= {"other_start": cube[0, 1, 0] - cube[0, 0, 0]} if arbitrary else {}
    differences |= {} if control is None else {"control": control}
    means = {"a": float(actual[0, 0, 0].mean()), "b": float(actual[1, 1, 1].mean())}
    return means | {"other_start": None, "control": None} | {name: estimate(each) for name, each in differences.items()}
