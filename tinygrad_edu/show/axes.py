"""What the plots share. matplotlib is imported only when a plot needs new Axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..engine.tensor import as_tensor
from . import style

_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^DvP*X<>"


def prepared(ax: Any, xlabel: str, ylabel: str) -> Any:
    """The given Axes, or new ones with type that is large enough for a slide."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7.2, 4.5), layout="constrained")[1]
    ax.set_xlabel(xlabel, fontsize=13, parse_math=False)
    ax.set_ylabel(ylabel, fontsize=13, parse_math=False)
    ax.tick_params(labelsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(i: int) -> str:
    return style.SERIES[i % len(style.SERIES)]


def marker(i: int) -> str:
    return _MARKERS[i % len(_MARKERS)]


def pen(i: int) -> dict[str, Any]:
    """Curves differ in their dashes too, for print and for colour-blind readers."""
    return {
        "color": colour(i),
        "linestyle": _DASHES[i % len(_DASHES)],
        "linewidth": 2.2,
        "markersize": 5,
    }


def add_legend(ax: Any, handles: Sequence[Any], names: Sequence[Any], **options: Any) -> None:
    if list(names) != [None]:
        names = [str(name) for name in names]
        for entry in ax.legend(handles, names, fontsize=11, **options).get_texts():
            entry.set_parse_math(False)  # a name stays as typed


def by_name(one_or_many: Any) -> Mapping[Any, Any]:
    """A dict of things to compare as it is, and one thing under the name None."""
    if not isinstance(one_or_many, Mapping):
        return {None: one_or_many}
    if not one_or_many:
        raise ValueError("There is nothing to plot: the dict is empty.")
    return one_or_many


def plain(data: Any) -> np.ndarray:
    """The numbers in arrays, DataFrames, nodes or lists of them."""
    return np.array(as_tensor(data).snapshot(), dtype=float)


def grid_around(points: np.ndarray, margin: float, resolution: int) -> tuple[np.ndarray, ...]:
    """The x and the y of a grid that covers the points, and a `margin` of their spread more."""
    low, high = points.min(axis=0), points.max(axis=0)
    room = np.where(high > low, margin * (high - low), np.maximum(1.0, 0.1 * np.abs(high)))
    return tuple(np.meshgrid(*np.linspace(low - room, high + room, resolution).T))
