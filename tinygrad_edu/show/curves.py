"""Plots of training: the loss by epoch, the path of descent, and the gradient by layer."""

import inspect
from typing import Any

import numpy as np

from .. import nn
from ..engine import Tensor, no_grad
from ..engine.graph import gradients, order
from ..engine.op import Function
from ..engine.recording import switched
from ..engine.tensor import as_tensor
from . import axes, style
from .layers import forward, in_fitted_order, network_and_loss
from .roles import split_path
from .text import number

_LARGEST_DRAWN = 1e100  # matplotlib's own arithmetic overflows on the axis of a diverged run
_GRID = 60


def plot_loss(history: Any, ax: Any = None, *, log: bool | None = None) -> Any:
    """The loss of each epoch, from `train`'s history, a fitted model or a list of losses.

    A dict of those gives one named curve each. The scale is logarithmic if the losses are
    positive and span a factor of 100, unless `log` says otherwise. Returns the Axes.
    """
    curves = {name: _losses(run) for name, run in axes.by_name(history).items()}
    ax, lines = axes.prepared(ax, "epoch", "loss"), []
    for i, losses in enumerate(curves.values()):
        marker = axes.marker(i) if len(losses) <= 30 else None
        lines += ax.plot(np.arange(1, len(losses) + 1), losses, marker=marker, **axes.pen(i))
    drawn = np.concatenate(list(curves.values()))
    drawn = drawn[~np.isnan(drawn)]
    if log is None:
        log = drawn.size > 0 and 0 < drawn.min() < drawn.max() / 100
    ax.set_yscale("log" if log else "linear")
    ax.locator_params(axis="x", integer=True)
    ax.grid(axis="y", alpha=0.3)
    axes.add_legend(ax, lines, list(curves))
    return ax


def _losses(run: Any) -> np.ndarray:
    if hasattr(run, "fit") and not hasattr(run, "loss_curve_"):
        raise ValueError(f"This {type(run).__name__} has no loss_curve_ yet. Call fit first.")
    losses = axes.plain(run.loss_curve_ if hasattr(run, "fit") else getattr(run, "loss", run))
    if not losses.ndim or not losses.size or losses.size != len(losses):
        raise ValueError(
            f"Expected one loss for each epoch, but got shape {losses.shape}. "
            "For several runs, pass a dict: {'name': history, ...}."
        )
    return np.where(np.abs(losses) < _LARGEST_DRAWN, losses, np.nan).ravel()


def plot_descent(
    loss: Function, path: Any, ax: Any = None, *, labels: tuple[str, str] = ("w₀", "w₁")
) -> Any:
    """The path of two parameters over the contours of their loss. Returns the Axes.

    `loss` is `loss(w)` or `loss(w0, w1)`, and is called with Tensors. `path` has the two
    parameters at each step, as in `[[w0, w1], ...]`. A dict of paths compares them.
    """
    paths = {name: _points(points) for name, points in axes.by_name(path).items()}
    everywhere = np.concatenate([_before_escape(points) for points in paths.values()])
    xs, ys = axes.grid_around(everywhere, 0.3, _GRID)
    heights = _heights(loss, np.column_stack([xs.ravel(), ys.ravel()])).reshape(xs.shape)

    ax = axes.prepared(ax, *labels)
    finite = heights[np.isfinite(heights)]
    # Levels at quantiles, crowded towards the bottom, show a valley however steep its walls are.
    levels: Any = np.unique(np.quantile(finite, np.linspace(0, 1, 14) ** 2)) if finite.size else []
    if len(levels) > 2:
        shades = [str(grey) for grey in np.linspace(1, 0.86, len(levels) - 1)]
        ax.contourf(xs, ys, heights, levels, colors=shades)
        contours = ax.contour(
            xs, ys, heights, levels[1:-1], colors=style.NEUTRAL, linewidths=0.7, linestyles="solid"
        )
        ax.clabel(contours, contours.levels[2::3], fmt="%.3g", fontsize=9, colors=style.MUTED)
    lines = []
    for i, points in enumerate(paths.values()):
        dots = {
            "marker": axes.marker(i),
            "markevery": max(1, len(points) // 60),
            "linewidth": 1.5,
            "markersize": 4,
        }
        lines += ax.plot(*points.T, **axes.pen(i) | dots, zorder=4)
        ax.plot(
            *points[-1], "*", color=axes.colour(i), markersize=16, markeredgecolor="white", zorder=5
        )
    for start in {tuple(points[0]) for points in paths.values()}:
        ax.plot(*start, "o", color="white", markeredgecolor=style.INK, markersize=9, zorder=5)
        ax.annotate(
            "start", start, xytext=(-8, 8), textcoords="offset points", ha="right", fontsize=11
        )
    ax.set(xlim=(xs.min(), xs.max()), ylim=(ys.min(), ys.max()))
    axes.add_legend(ax, lines, list(paths))
    return ax


def _points(path: Any) -> np.ndarray:
    points = axes.plain(path)
    if points.ndim < 2 or not len(points) or points.size != 2 * len(points):
        raise ValueError(
            f"The path must have two parameters for each step, but has shape {points.shape}. "
            "Record it in the loop: path.append(w.data.copy())."
        )
    points = points.reshape(-1, 2)
    points = points[np.logical_and.accumulate((np.abs(points) < _LARGEST_DRAWN).all(axis=1))]
    if not len(points):
        raise ValueError("The path starts at NaN or infinity. Start it at finite parameters.")
    return points


def _before_escape(points: np.ndarray) -> np.ndarray:
    """A diverging path leaves the picture, or its first steps would shrink to a dot."""
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    if len(steps) < 3 or steps[0] == 0 or steps[-1] < max(100 * steps[0], steps.max()):
        return points
    return points[: np.argmax(steps > 4 * steps[0]) + 1]


@no_grad()
@np.errstate(all="ignore")  # the grid may reach past the loss's domain
def _heights(loss: Function, grid: np.ndarray) -> np.ndarray:
    if not callable(loss):
        raise TypeError("Write plot_descent(loss, path), where loss is a function of w.")
    parameters = inspect.signature(loss).parameters.values()
    apart = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters) == 2
    heights = axes.plain([loss(*map(Tensor, w)) if apart else loss(Tensor(w)) for w in grid])
    if heights.size != len(grid):
        raise ValueError(f"loss must return one number, not shape {heights.shape[1:]}. Sum it.")
    return heights


def plot_gradient_flow(
    net: Any, X: Any = None, y: Any = None, ax: Any = None, *, loss: Function | None = None
) -> Any:
    """The root mean square of each layer's gradients, on a log scale. Returns the Axes.

    It reads `.grad` after your `backward()`. Given `X` and `y`, it computes the gradients itself
    and changes no `.grad`; the loss is then as in `deltas`. `net` is a module, a fitted model,
    or a dict of them to compare.
    """
    if hasattr(X, "set_xlabel"):  # plot_gradient_flow(net, ax)
        X, ax = None, X
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y, or neither and call backward() first.")
    flows = {name: _sizes(one, X, y, loss) for name, one in axes.by_name(net).items()}
    ax, lines = (
        axes.prepared(ax, "layer, from the input to the output", "size of the gradient (RMS)"),
        [],
    )
    for i, sizes in enumerate(flows.values()):
        drawable = (sizes > 0) & (sizes < np.inf)
        lines += ax.plot(
            np.where(drawable, sizes, np.nan),
            marker=axes.marker(i),
            **axes.pen(i) | {"markersize": 7},
        )
        for layer in np.flatnonzero(~drawable):  # a log scale has no place for 0, ∞ or NaN
            at = {"xy": (layer, 0.02 + 0.06 * i), "xycoords": ax.get_xaxis_transform()}
            ax.annotate(
                number(sizes[layer]), **at, color=axes.colour(i), ha="center", weight="bold"
            )
    depth = max(map(len, flows.values()))
    if not any(((sizes > 0) & (sizes < np.inf)).any() for sizes in flows.values()):
        ax.set_ylim(0.1, 10)
    ax.set(yscale="log", xlim=(-0.5, depth - 0.5), xticks=range(0, depth, 1 + depth // 20))
    ax.grid(axis="y", alpha=0.3)
    axes.add_legend(ax, lines, list(flows))
    return ax


def _sizes(net: Any, X: Any, y: Any, loss: Function | None) -> np.ndarray:
    network, loss = network_and_loss(net, loss)
    if not isinstance(network, nn.Module) or not network.parameters():
        raise TypeError(f"Expected a module with parameters or a fitted model, not {net!r}.")
    parameters = dict(network.named_parameters())
    if X is None:
        grads = {p: p.peek_grad() for p in parameters.values()}
        if not any(grad is not None and np.any(grad) for grad in grads.values()):
            raise ValueError("No parameter has a gradient. Call backward() first, or pass X and y.")
    else:
        with switched("recording", True):
            output = forward(network, axes.plain(in_fitted_order(net, X)))
            error = as_tensor((loss or nn.squared_error)(output, y))
        if error.size != 1:
            raise ValueError(f"loss must return one number, not shape {error.shape}. Sum it.")
        grads = gradients(order(error), np.ones(error.shape, error.dtype)[()])

    layers: dict[Any, list[np.ndarray]] = {}
    for path, parameter in parameters.items():
        owners, name = split_path(path)
        layer = tuple(owner for owner in owners if not owner.startswith("neurons."))
        grad = grads.get(parameter)
        key = layer if owners or isinstance(network, nn.Linear | nn.Neuron) else name
        layers.setdefault(key, []).append(
            np.ravel(np.zeros(parameter.shape) if grad is None else grad)
        )
    flat = [np.concatenate(parts).astype(float) for parts in layers.values()]
    return np.array(
        [np.hypot.reduce(np.abs(g)) / np.sqrt(g.size) for g in flat]
    )  # cannot underflow
