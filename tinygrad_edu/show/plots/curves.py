"""Plots of training: the loss by epoch, and the gradient by layer."""

import numpy as np

from ... import nn
from ...engine import Data, Function, as_tensor
from ...symbolic import text
from ..networks import Model, evaluation, to_array
from . import axes
from .axes import Axes


def plot_loss(history: Data, ax: Axes | None = None, *, log: bool | None = None) -> Axes:
    """The loss of each epoch, from `train`'s history, a fitted model or a list of losses.

    A dict of those gives one named curve each. The scale is logarithmic if the losses are
    positive and span a factor of 100, unless `log` says otherwise. Returns the Axes.
    """
    curves = {name: _losses(run) for name, run in axes.by_name(history).items()}
    ax, lines = axes.prepared(ax, "epoch", "loss"), []
    for i, losses in enumerate(curves.values()):
        marker = axes.marker(i) if len(losses) <= 30 else None
        lines += ax.plot(np.arange(1, len(losses) + 1), losses, marker=marker, **axes.line_style(i))
    drawn = np.concatenate(list(curves.values()))
    drawn = drawn[~np.isnan(drawn)]
    if log is None:
        log = drawn.size > 0 and 0 < drawn.min() < drawn.max() / 100
    if log:
        axes.log_scale(ax)
    ax.locator_params(axis="x", integer=True)
    ax.grid(axis="y", alpha=0.3)
    axes.add_legend(ax, lines, list(curves))
    return ax


def _losses(run: Data) -> np.ndarray:
    if hasattr(run, "fit") and not hasattr(run, "loss_curve_"):
        raise ValueError(f"This {type(run).__name__} has no loss_curve_ yet. Call fit first.")
    losses = to_array(run.loss_curve_ if hasattr(run, "fit") else getattr(run, "loss", run))
    if not losses.ndim or not losses.size or losses.size != len(losses):
        raise ValueError(
            f"Expected one loss for each epoch, but got shape {losses.shape}. "
            "For several runs, pass a dict: {'name': history, ...}."
        )
    return np.where(np.abs(losses) < axes.MAX_DRAWN, losses, np.nan).ravel()


def plot_gradient_flow(
    net: Model,
    X: Data = None,
    y: Data = None,
    ax: Axes | None = None,
    *,
    loss: Function | None = None,
) -> Axes:
    """The root mean square of each layer's gradients, on a log scale. Returns the Axes.

    It reads `.grad` after your `backward()`. Given `X` and `y`, it computes the gradients itself
    and changes no `.grad`; the loss is then as in `deltas`. `net` is a module, a fitted model,
    or a dict of them to compare.
    """
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y, or neither and call backward() first.")
    curves = {name: _rms_by_layer(one, X, y, loss) for name, one in axes.by_name(net).items()}
    ax = axes.prepared(ax, "layer, from the input to the output", "size of the gradient (RMS)")
    lines, drawn = [], []
    for i, sizes in enumerate(curves.values()):
        drawable = (sizes > 0) & (sizes < np.inf)  # a log scale has no place for 0, ∞ or NaN
        drawn += list(sizes[drawable])
        line = axes.line_style(i) | {"marker": axes.marker(i), "markersize": 7}
        lines += ax.plot(np.where(drawable, sizes, np.nan), **line)
        for layer in np.flatnonzero(~drawable):
            at = {"xy": (layer, 0.02 + 0.06 * i), "xycoords": ax.get_xaxis_transform()}
            size = text.number(sizes[layer])
            ax.annotate(size, **at, color=line["color"], ha="center", weight="bold")
    low, high = min(drawn, default=1.0), max(drawn, default=1.0)
    if high < 10 * low:  # or small differences would look large
        ax.set_ylim(low / 4, high * 4)
    axes.log_scale(ax)
    depth = max(map(len, curves.values()))
    ax.set(xlim=(-0.5, depth - 0.5), xticks=range(0, depth, 1 + depth // 20))
    ax.grid(axis="y", alpha=0.3)
    axes.add_legend(ax, lines, list(curves))
    return ax


def _rms_by_layer(net: Model, X: Data, y: Data, loss: Function | None) -> np.ndarray:
    network, loss = evaluation.network_and_loss(net, loss)
    if not isinstance(network, nn.Module) or not network.parameters():
        raise TypeError(f"Expected a module with parameters or a fitted model, not {net!r}.")
    if not any(p.requires_grad for p in network.parameters()):
        raise ValueError("Every parameter is frozen, so there is no gradient to plot.")
    if X is None:
        grads = {p: p.peek_grad() for p in network.parameters()}
        if not any(grad is not None and np.any(grad) for grad in grads.values()):
            raise ValueError("No parameter has a gradient. Call backward() first, or pass X and y.")
    else:
        with evaluation.unchanged_models(record=True):
            output = evaluation.forward(network, to_array(evaluation.in_fitted_order(net, X)))
            error = as_tensor((loss or nn.squared_error)(output, y))
        evaluation.require_pairs(error, len(X))
        grads = evaluation.gradients_of(error)

    sizes = []
    for layer in dict.fromkeys(nn.layers_of(network, open_own=True)):
        held = layer.parameters() if isinstance(layer, nn.Module) else [layer]
        if parameters := [p for p in held if getattr(p, "requires_grad", False)]:
            parts = [np.zeros(p.shape) if grads.get(p) is None else grads[p] for p in parameters]
            flat = np.abs(np.concatenate(parts, axis=None), dtype=float)
            # Unlike a sum of squares, hypot cannot underflow.
            sizes.append(np.hypot.reduce(flat) / np.sqrt(flat.size))
    return np.array(sizes)
