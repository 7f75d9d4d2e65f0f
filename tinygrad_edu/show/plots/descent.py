"""`plot_descent`: the path of two parameters over the contours of their loss."""

import inspect
from collections.abc import Callable

import numpy as np

from ...engine import Data, Function, Tensor
from ...symbolic import text
from .. import style
from ..networks import evaluation, to_array
from . import axes
from .axes import Axes

_GRID = 60
_MAX_DISTANCE = 12  # to the minimum, as a multiple of the extent of the paths

Surface = Callable[[Data], np.ndarray]  # the loss at each of some points


def plot_descent(
    loss: Function,
    path: Data,
    ax: Axes | None = None,
    *,
    labels: tuple[str, str] = ("w₀", "w₁"),
    window: Data = None,
) -> Axes:
    """The path of two parameters over the contours of their loss. Returns the Axes.

    `loss` is `loss(w)` or `loss(w0, w1)`, and is called with Tensors. `path` has the two
    parameters at each step, as in `[[w0, w1], ...]`. A dict of paths compares them.

    `window` is `((left, right), (bottom, top))`. By default it holds the paths and, if there is
    one nearby, the minimum. Of a path that diverges only the first steps are drawn.
    """
    paths = {name: _points(points) for name, points in axes.by_name(path).items()}
    surface = _surface_of(loss)
    minimum = _minimum(surface, np.concatenate([_before_steps_explode(p) for p in paths.values()]))
    kept = {name: _before_divergence(points, surface, minimum) for name, points in paths.items()}
    xs, ys = axes.grid(np.concatenate([*kept.values(), minimum]), 0.25, window, _GRID)
    zs = surface(np.column_stack([xs.ravel(), ys.ravel()])).reshape(xs.shape)

    ax = axes.prepared(ax, *labels)
    ax.set(xlim=(xs.min(), xs.max()), ylim=(ys.min(), ys.max()))
    drawn = [points[: len(kept[name]) + 1] for name, points in paths.items()]
    _draw_contours(ax, xs, ys, zs, [*drawn, minimum])
    lines, names = [], []
    for i, (name, points) in enumerate(paths.items()):
        dots = {"marker": axes.marker(i), "markevery": max(1, len(drawn[i]) // 60), "markersize": 4}
        lines += ax.plot(*drawn[i].T, **axes.line_style(i) | dots | {"linewidth": 1.5}, zorder=4)
        if len(kept[name]) == len(points):
            star = {"color": axes.colour(i), "markersize": 16, "markeredgecolor": "white"}
            ax.plot(*points[-1], "*", **star, zorder=5)
        else:
            shown = f"({len(drawn[i]) - 1:,} of {len(points) - 1:,} steps shown)"
            name = f"diverges {shown}" if name is None else f"{name}, diverges\n{shown}"
        names.append(name)
    ax.plot(*minimum.T, "+", color=style.TEXT, markersize=9, markeredgewidth=1.5, zorder=6)
    for points in {tuple(points[0]): points for points in drawn}.values():
        _mark_start(ax, points)
    axes.add_legend(ax, lines, names, **(axes.LEGEND_OUTSIDE if len(paths) > 1 else {}))
    return ax


def _points(path: Data) -> np.ndarray:
    points = to_array(path)
    if points.ndim < 2 or not len(points) or points.size != 2 * len(points):
        raise ValueError(
            f"The path must have two parameters for each step, but has shape {points.shape}. "
            "Record it in the loop: path.append(w.data.copy())."
        )
    points = points.reshape(-1, 2)
    points = points[np.logical_and.accumulate((np.abs(points) < axes.MAX_DRAWN).all(axis=1))]
    if not len(points):
        raise ValueError("The path starts at NaN or infinity. Start it at finite parameters.")
    return points


def _surface_of(loss: Function) -> Surface:
    if not callable(loss):
        raise TypeError("Write plot_descent(loss, path), where loss is a function of w.")
    parameters = inspect.signature(loss).parameters.values()
    two_arguments = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters) == 2

    @evaluation.unchanged_models(record=False)
    def at(w: np.ndarray) -> np.ndarray:
        return to_array(loss(*map(Tensor, w)) if two_arguments else loss(Tensor(w)))

    @np.errstate(all="ignore")  # the points may lie past the loss's domain
    def surface(points: Data) -> np.ndarray:
        found = to_array([at(w) for w in points])
        if found.size != len(points):
            raise ValueError(f"loss must return one number, not shape {found.shape[1:]}. Sum it.")
        return found.ravel()

    return surface


@np.errstate(all="ignore")
def _minimum(surface: Surface, visited: np.ndarray) -> np.ndarray:
    """The local minimum that the paths approach, as one row. No row if none is nearby."""
    from scipy.optimize import minimize

    visited = visited[:: 1 + len(visited) // 200]
    lowest = visited[np.nan_to_num(surface(visited), nan=np.inf).argmin()]
    extent = np.ptp(visited, axis=0).max()

    def loss_at(offset: np.ndarray) -> float:
        try:
            found = surface([lowest + extent * offset])[0]
        except (ValueError, ArithmeticError):  # the search has left the loss's domain
            return np.inf
        return np.inf if np.isnan(found) else found

    options = {"initial_simplex": np.eye(3, 2) / 4, "xatol": 1e-4, "fatol": np.inf}
    search = minimize(loss_at, np.zeros(2), method="Nelder-Mead", options=options)
    nearby = search.success and abs(search.x).max() < _MAX_DISTANCE
    around = np.concatenate([np.eye(2), -np.eye(2)]) / 100
    if nearby and all(search.fun < loss_at(search.x + step) < np.inf for step in around):
        return (lowest + extent * search.x)[None]
    return np.empty((0, 2))


def _before_steps_explode(points: np.ndarray) -> np.ndarray:
    """Where the steps grow a hundredfold, the first ones would shrink to a dot."""
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    if len(steps) < 3 or steps[0] == 0 or steps[-1] < max(100 * steps[0], steps.max()):
        return points
    return points[: np.argmax(steps > 4 * steps[0]) + 1]


def _before_divergence(points: np.ndarray, surface: Surface, minimum: np.ndarray) -> np.ndarray:
    """A growing oscillation ends where its excess loss has doubled, and stays above that."""
    steps, kept = np.diff(points, axis=0), _before_steps_explode(points)
    if len(steps) < 3 or not len(minimum):
        return kept
    oscillates = steps[-1] @ steps[-2] < 0 and steps[-1] @ steps[-1] > steps[0] @ steps[0]
    if not oscillates:
        return kept
    above = surface(kept) - surface(minimum)
    last_low = np.flatnonzero(above <= 2 * above[0]).max(initial=1)
    return kept[: last_low + 1]


def _draw_contours(
    ax: Axes, xs: np.ndarray, ys: np.ndarray, zs: np.ndarray, paths: list[np.ndarray]
) -> None:
    # Levels at quantiles, crowded towards the bottom, show a valley however steep its walls are.
    finite = zs[np.isfinite(zs)]
    levels: Data = np.unique(np.quantile(finite, np.linspace(0, 1, 14) ** 2)) if finite.size else []
    if len(levels) <= 2:
        return
    ax.contourf(xs, ys, zs, levels, colors=[str(g) for g in np.linspace(1, 0.86, len(levels) - 1)])
    line_style = {"colors": style.NEUTRAL, "linewidths": 0.7, "linestyles": "solid"}
    contours = ax.contour(xs, ys, zs, levels[1:-1], **line_style)

    # Each number goes where its line is farthest from the paths, the frame and the other numbers.
    scaled = ax.transLimits.transform  # to the unit square
    taken = np.concatenate([scaled(_along(points)) for points in paths if len(points)])
    spots = []
    for line in contours.get_paths()[2::3]:
        at = scaled(line.vertices)
        clearance = np.linalg.norm(at[:, None] - taken, axis=2).min(axis=1)
        clearance = np.minimum(clearance, 1.5 * np.minimum(at, 1 - at).min(axis=1))
        if clearance.max(initial=0) > 0.07:
            spots.append(line.vertices[clearance.argmax()])
            taken = np.vstack([taken, at[clearance.argmax()]])
    if spots:
        text_style = {"fmt": lambda z: text.number(z, 3), "fontsize": 9, "colors": style.MUTED}
        ax.clabel(contours, manual=spots, **text_style)


def _along(points: np.ndarray) -> np.ndarray:
    """Many points on a path, between its steps too."""
    steps, dense = np.arange(len(points)), np.linspace(0, len(points) - 1, 1000)
    return np.column_stack([np.interp(dense, steps, column) for column in points.T])


def _mark_start(ax: Axes, points: np.ndarray) -> None:
    """The word stands on the side that the path leads away from."""
    ax.plot(*points[0], "o", color="white", markeredgecolor=style.TEXT, markersize=9, zorder=5)
    side = -1 if np.median(points[:, 0]) >= points[0, 0] else 1
    place = {"xytext": (9 * side, 0), "ha": "right" if side < 0 else "left", "va": "center"}
    ax.annotate("start", points[0], textcoords="offset points", fontsize=11, **place)
