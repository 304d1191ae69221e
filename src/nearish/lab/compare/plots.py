"""The report's plots, as coordinates and labels. The template draws them, and escapes the labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

WIDTH, HEIGHT = 480, 280
LEFT, RIGHT, TOP, BOTTOM = 66, 466, 10, 236  # of the area inside the axes


class Axis:
    """From values to pixels, with round ticks. It spans the ticks on either side of the values."""

    def __init__(self, label: str, values: Any, pixels: tuple[int, int], whole: bool = False) -> None:
        low, high = float(np.min(values)), float(np.max(values))
        rough = max((high - low) or abs(high) or 1, abs(high) * 1e-4) / 6
        unit = 10.0 ** math.floor(math.log10(rough))
        step = max(next(unit * each for each in (1, 2, 5, 10) if unit * each >= rough), whole)
        first, last = math.floor(low / step), math.ceil(high / step)
        ticks = step * np.arange(first, max(last, first + 1) + 1)
        self.label, self.span, self._pixels = label, (ticks[0], ticks[-1]), pixels
        self.ticks = [(self(tick), f"{tick:,.7g}") for tick in ticks]

    def __call__(self, values: Any) -> Any:
        return np.interp(values, self.span, self._pixels).round(1)


class Series(NamedTuple):
    """`style` is the CSS classes of an SVG `path`: line, dots or bars, and a colour."""

    label: str
    style: str
    path: str


@dataclass
class Plot:
    caption: str
    x: Axis
    y: Axis
    series: list[Series] = field(default_factory=list)

    @classmethod
    def spanning(cls, caption: str, x: tuple[str, Any], y: tuple[str, Any], whole: str = "") -> "Plot":
        """Each axis is a label and the values that it must hold. Those named in `whole` count things."""
        return cls(caption, Axis(*x, (LEFT, RIGHT), "x" in whole), Axis(*y, (BOTTOM, TOP), "y" in whole))

    def _points(self, xs: Any, ys: Any) -> Iterator[str]:
        return (f"{x:g} {y:g}" for x, y in zip(self.x(xs), self.y(ys), strict=True))

    def line(self, label: str, style: str, xs: Any, ys: Any) -> None:
        self.series.append(Series(label, f"line {style}", f"M{'L'.join(self._points(xs, ys))}h0"))

    def dots(self, label: str, style: str, xs: Any, ys: Any) -> None:
        """Dots that fall on the same pixel are drawn once, which bounds the size of the file."""
        self.series.append(
            Series(label, f"dots {style}", "".join(f"M{at}h0" for at in sorted({*self._points(xs, ys)})))
        )

    def bars(self, label: str, style: str, lefts: Any, width: float, heights: Sequence[int]) -> None:
        tops = np.minimum(self.y(heights), BOTTOM - 1.5)  # so that a lone outlier shows
        corners = zip(self.x(lefts), self.x(lefts + width), tops, heights, strict=True)
        path = "".join(f"M{left:g} {BOTTOM}V{top:g}H{right:g}V{BOTTOM}z" for left, right, top, any in corners if any)
        self.series.append(Series(label, f"bars {style}", path))
