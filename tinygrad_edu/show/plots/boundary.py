"""`plot_boundary`: how a model of two features divides the plane."""

import math

import numpy as np

from ... import nn
from ...engine import Data, Tensor
from ...validation import checked_count
from .. import style
from ..networks import Model, evaluation, to_array
from . import axes
from .axes import Axes

_MAX_CLASSES = 20
_BATCH_SIZE, _BATCH_NUMBERS = 4096, 2_000_000  # the most points, and outputs of one layer


def plot_boundary(
    model: Model,
    X: Data,
    y: Data = None,
    ax: Axes | None = None,
    *,
    threshold: float | None = None,
    resolution: int = 250,
    window: Data = None,
) -> Axes:
    """The region of each class, with the data on top. Returns the Axes.

    `model` is anything with `predict`, an `nn` module, or a function of a Tensor with one point
    in each row. Of several outputs the largest wins. One output gives the second class
    where it is above `threshold`. By default that is 0.5 for a probability, the targets' midpoint
    for an output that approximates them, and otherwise 0; the legend says which.

    `window` is `((left, right), (bottom, top))`. By default it holds the data.
    """
    X = evaluation.in_fitted_order(model, X)
    points = to_array(X)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise ValueError(
            f"X must have two features in each row, but has shape {points.shape}. "
            "Fit the model on two columns, such as X[:, :2]."
        )
    if not np.isfinite(points).all():
        raise ValueError("X holds NaN or infinity. Leave those rows out.")
    labels = None if y is None else _labels(y, len(points))
    resolution = max(2, checked_count("resolution", resolution))
    xs, ys = axes.grid(points, 0.12, window, resolution)
    everywhere = np.concatenate([np.column_stack([xs.ravel(), ys.ravel()]), points])
    outputs, chosen = _outputs(model, everywhere), None
    known = [] if labels is None else np.unique(labels).tolist()
    are_labels = hasattr(model, "classes_") or outputs.dtype.kind not in "fb"
    if (count := outputs.shape[1]) > 1:
        classes, scores = known if len(known) == count else list(range(count)), outputs
    elif are_labels or set(outputs.flat) <= set(known):
        classes = np.asarray(getattr(model, "classes_", known)).tolist()
        classes += [label for label in np.unique(outputs).tolist() if label not in classes]
        scores = _scores_of_labels(model, everywhere, outputs, classes)
    elif len(known) > 2:
        raise ValueError(
            f"The model has one output, but y has {len(known)} different values. plot_boundary "
            "is for classifiers, with one output for two classes or one for each class."
        )
    else:
        if threshold is None:
            threshold = chosen = _threshold(model, outputs, outputs[xs.size :, 0], labels)
        classes = known if len(known) == 2 else [0, 1]
        scores = np.column_stack([np.full(len(outputs), float(threshold)), outputs])
    classes = classes + [label for label in known if label not in classes]
    if len(classes) > _MAX_CLASSES:
        raise ValueError(
            f"There are {len(classes)} classes, and a plot can tell at most {_MAX_CLASSES} "
            "apart. plot_boundary is for classifiers: y must hold class labels."
        )

    names = getattr(X, "columns", getattr(model, "feature_names_in_", ["x₀", "x₁"]))
    ax, handles = axes.prepared(ax, *map(str, names)), []
    ax.set(xlim=(xs.min(), xs.max()), ylim=(ys.min(), ys.max()))
    _shade(ax, xs, ys, scores[: xs.size])
    if np.ptp(scores[: xs.size].argmax(axis=1)) == 0:
        note = "No boundary in view. window= shows more of the plane."
        ax.text(0.5, 0.01, note, transform=ax.transAxes, ha="center", color=style.MUTED)
    size = float(np.clip(6000 / len(points), 8, 110))
    for i, label in enumerate(classes):
        members = points[:0] if labels is None else points[labels == label]
        marker = {"color": axes.colour(i), "marker": axes.marker(i), "edgecolors": "white"}
        handles.append(ax.scatter(*members.T, s=size, linewidths=0.6, zorder=3, **marker))
    if labels is None:
        ax.scatter(*points.T, s=size, color=style.MUTED, edgecolors="white", zorder=3)
    if chosen is not None:
        handles += ax.plot([], [], color=style.TEXT, linewidth=1.4)
        classes.append(f"output = {chosen:g}")
    axes.add_legend(
        ax, handles, classes, title="class", markerscale=(60 / size) ** 0.5, **axes.LEGEND_OUTSIDE
    )
    return ax


@np.errstate(invalid="ignore")
def _shade(ax: Axes, xs: np.ndarray, ys: np.ndarray, scores: np.ndarray) -> None:
    """A class has the region where its score is the largest. A tie goes to the first."""
    for i in range(scores.shape[1]):
        others = np.delete(scores, i, axis=1).max(axis=1, initial=-np.inf)
        margin = np.nan_to_num(np.clip(scores[:, i] - others, -1e30, 1e30), nan=-1)
        tie = np.where(scores.argmax(axis=1) == i, 1e-30, -1e-30)
        margin = np.where(margin == 0, tie, margin).reshape(xs.shape)
        if (margin > 0).any():
            ax.contourf(xs, ys, margin, [0, np.inf], colors=[axes.colour(i)], alpha=0.16)
        if (margin > 0).any() and (margin < 0).any():
            ax.contour(xs, ys, margin, [0], colors=style.TEXT, linewidths=1.4)


def _labels(y: Data, count: int) -> np.ndarray:
    labels = np.asarray(y.snapshot() if isinstance(y, Tensor) else y)
    if labels.shape[:1] != (count,) or labels.ndim > 2:
        raise ValueError(f"X has {count} rows, but y has shape {labels.shape}. Give a label each.")
    labels = labels.argmax(axis=1) if labels.size > count else labels.ravel()  # one-hot rows
    whole = labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels % 1 == 0).all()
    return labels.astype(int) if whole else labels


def _outputs(model: Model, points: np.ndarray, method: str = "predict") -> np.ndarray:
    """The model's output at each point, in a row each. Batches keep the memory bounded."""
    size = min(_BATCH_SIZE, 1 + _BATCH_NUMBERS // _widest_layer(model))
    batches = np.array_split(points, math.ceil(len(points) / size))
    return np.concatenate([_batch_outputs(model, batch, method) for batch in batches])


def _widest_layer(model: Model) -> int:
    network = getattr(model, "network_", model)
    if not isinstance(network, nn.Module):
        return 1
    neurons = (len(evaluation.standard_neurons(layer)) for layer in nn.layers_of(network))
    return max(1, *neurons, *(size for p in network.parameters() for size in p.shape))


@evaluation.unchanged_models(record=False)
def _batch_outputs(model: Model, points: Data, method: str) -> np.ndarray:
    if hasattr(model, method):
        if hasattr(model, "feature_names_in_"):  # it was fitted on a DataFrame, and expects one
            import pandas

            points = pandas.DataFrame(points, columns=model.feature_names_in_)
        outputs = getattr(model, method)(points)
        outputs = to_array(outputs) if isinstance(outputs, Tensor) else np.asarray(outputs)
    elif callable(model):
        outputs = to_array(evaluation.forward(model, points))
    else:
        raise TypeError("Write plot_boundary(model, X, y), with a model, a module or a function.")
    if outputs.shape[:1] != (len(points),):
        raise ValueError(
            f"The model must give an output for each row of points, but gave shape "
            f"{outputs.shape} for {len(points)} rows. Read a feature as x[:, 0], not x[0]."
        )
    return outputs.reshape(len(points), -1)


def _scores_of_labels(
    model: Model, points: np.ndarray, predicted: np.ndarray, classes: list[object]
) -> np.ndarray:
    """Labels alone give a jagged line. A model's own scores are smoother, if they agree."""
    wins = predicted == np.array(classes)
    for method in ("decision_function", "predict_proba"):
        if hasattr(model, method):
            scores = _outputs(model, points, method)
            scores = np.column_stack([-scores, scores]) if scores.shape[1] == 1 else scores
            if scores.shape == wins.shape and (scores.argmax(1) == wins.argmax(1)).all():
                return scores
    return wins * 1.0


def _threshold(
    model: Model, outputs: np.ndarray, at_data: np.ndarray, labels: np.ndarray | None
) -> float:
    """0.5 for a probability, the midpoint for a regression on the labels, else 0."""
    if outputs.min() >= 0 and outputs.max() <= 1 and not _ends_linear(model):
        return 0.5
    if labels is not None and labels.dtype.kind in "biuf":
        t = labels.astype(float)
        if hasattr(model, "predict") or np.mean((at_data - t) ** 2) < 0.8 * np.var(t):
            return float(t.min() + t.max()) / 2
    return 0.0


def _ends_linear(model: Model) -> bool:
    """Whether a network's last step is a weighted sum, so that its output is no probability."""
    last = nn.layers_of(model)[-1]
    neurons = evaluation.standard_neurons(last)
    return nn.is_standard(last, nn.Linear) or any(not neuron.nonlin for neuron in neurons)
