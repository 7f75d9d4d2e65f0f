"""What the plots share. matplotlib is imported only when a plot needs new Axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...engine import Data
from ...symbolic import text
from .. import style
from ..networks import to_array

Axes = Any  # matplotlib's, which takes a second to import

MAX_DRAWN = 1e100  # matplotlib's own arithmetic overflows on the axis of a diverged run
LEGEND_OUTSIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^DvP*X<>"


def prepared(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """The given Axes, or new ones with text that is large enough for a slide."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7.2, 4.5), layout="constrained")[1]
    ax.set_xlabel(xlabel, fontsize=13, parse_math=False)
    ax.set_ylabel(ylabel, fontsize=13, parse_math=False)
    ax.tick_params(labelsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def log_scale(ax: Axes) -> None:
    """A logarithmic y axis. Where powers of ten alone would be too few, it has more ticks."""
    from matplotlib import ticker

    ax.set_yscale("log")
    low, high = ax.get_ylim()
    if high < 1000 * low:
        within_a_decade = high < 10 * low
        ticks = ticker.AutoLocator() if within_a_decade else ticker.LogLocator(subs=(1, 2, 5))
        ax.yaxis.set_major_locator(ticks)
        ax.yaxis.set_major_formatter(lambda y, _: text.number(y, 6))
        ax.yaxis.set_minor_formatter(ticker.NullFormatter())


def colour(i: int) -> str:
    return style.SERIES[i % len(style.SERIES)]


def marker(i: int) -> str:
    return _MARKERS[i % len(_MARKERS)]


def line_style(i: int) -> dict[str, Any]:
    """Curves differ in their dashes too, for print and for colour-blind readers."""
    dashes = _DASHES[i % len(_DASHES)]
    return {"color": colour(i), "linestyle": dashes, "linewidth": 2.2, "markersize": 5}


def add_legend(
    ax: Axes, handles: Sequence[object], names: Sequence[object], **options: object
) -> None:
    if list(names) != [None]:
        names = [str(name) for name in names]
        for entry in ax.legend(handles, names, fontsize=11, **options).get_texts():
            entry.set_parse_math(False)  # a name stays as typed


def by_name(one_or_many: object) -> Mapping[object, Any]:
    """A dict of things to compare as it is, and one thing under the name None."""
    if not isinstance(one_or_many, Mapping):
        return {None: one_or_many}
    if not one_or_many:
        raise ValueError("There is nothing to plot: the dict is empty.")
    return one_or_many


def grid(points: np.ndarray, margin: float, window: Data, resolution: int) -> list[np.ndarray]:
    """The x and the y of a grid over the `window`, or over the points and a `margin` more."""
    low, high = points.min(axis=0), points.max(axis=0)
    padding = np.where(high > low, margin * (high - low), np.maximum(1.0, 0.1 * np.abs(high)))
    limits = np.column_stack([low - padding, high + padding])
    if window is not None:
        limits = to_array(window)
        if limits.shape != (2, 2) or not np.isfinite(limits).all() or (np.diff(limits) <= 0).any():
            raise ValueError(f"window must be ((left, right), (bottom, top)), but is {window!r}.")
    return list(np.meshgrid(*np.linspace(limits[:, 0], limits[:, 1], resolution).T))
