"""`plot_boundary`: how a model of two features divides the plane."""

from typing import Any

import numpy as np

from ..engine import Tensor, no_grad
from ..nn.module import positive_count
from . import axes, style
from .layers import forward, in_fitted_order

_MOST_CLASSES = 20


def plot_boundary(
    model: Any, X: Any, y: Any = None, ax: Any = None, *, resolution: int = 250
) -> Any:
    """The region of each class, with the data on top. Returns the Axes.

    `model` is anything with `predict`, an `nn` module, or a function of a Tensor with one point
    in each row. Of several outputs the largest wins. One output is a score for the second
    class: it is read against 0.5 if it is a probability or follows targets of 0 and 1, and
    otherwise against 0.
    """
    X = in_fitted_order(model, X)
    points = axes.plain(X)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise ValueError(
            f"X must have two features in each row, but has shape {points.shape}. "
            "Fit the model on two columns, such as X[:, :2]."
        )
    if not np.isfinite(points).all():
        raise ValueError("X holds NaN or infinity. Leave those rows out.")
    labels = None if y is None else _labels(y, len(points))
    xs, ys = axes.grid_around(points, 0.12, max(2, positive_count("resolution", resolution)))
    outputs = _outputs(
        model, X, np.concatenate([np.column_stack([xs.ravel(), ys.ravel()]), points])
    )
    classes, scores = _scores(model, outputs, labels, len(points))
    if labels is not None:
        classes += [label for label in np.unique(labels).tolist() if label not in classes]
    if len(classes) > _MOST_CLASSES:
        raise ValueError(
            f"There are {len(classes)} classes, and a plot can tell at most {_MOST_CLASSES} "
            "apart. plot_boundary is for classifiers: y must hold class labels."
        )

    names = getattr(X, "columns", getattr(model, "feature_names_in_", ["x₀", "x₁"]))
    ax, handles = axes.prepared(ax, *map(str, names)), []
    for i in range(scores.shape[1]):
        others = np.delete(scores, i, axis=1).max(axis=1, initial=-np.inf)
        lead = np.nan_to_num(np.clip(scores[: xs.size, i] - others[: xs.size], -1e30, 1e30), nan=-1)
        lead = np.where(lead == 0, 1e-30 if i == 0 else -1e-30, lead).reshape(xs.shape)
        if (lead > 0).any():
            ax.contourf(xs, ys, lead, [0, np.inf], colors=[axes.colour(i)], alpha=0.16)
        if (lead > 0).any() and (lead < 0).any():
            ax.contour(xs, ys, lead, [0], colors=style.INK, linewidths=1.4)
    size = float(np.clip(6000 / len(points), 8, 110))
    for i, label in enumerate(classes):
        members = points[:0] if labels is None else points[labels == label]
        look = {"color": axes.colour(i), "marker": axes.marker(i), "edgecolors": "white"}
        handles.append(ax.scatter(*members.T, s=size, linewidths=0.6, zorder=3, **look))
    if labels is None:
        ax.scatter(*points.T, s=size, color=style.MUTED, edgecolors="white", zorder=3)
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    axes.add_legend(ax, handles, classes, title="class", markerscale=(60 / size) ** 0.5, **place)
    return ax


def _labels(y: Any, count: int) -> np.ndarray:
    labels = np.asarray(y.snapshot() if isinstance(y, Tensor) else y)
    if labels.shape[:1] != (count,) or labels.ndim > 2:
        raise ValueError(f"X has {count} rows, but y has shape {labels.shape}. Give a label each.")
    labels = labels.argmax(axis=1) if labels.size > count else labels.ravel()  # one-hot rows
    whole = labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels % 1 == 0).all()
    return labels.astype(int) if whole else labels


@no_grad()
def _outputs(model: Any, X: Any, points: np.ndarray) -> np.ndarray:
    """What the model says at each point, in a row each."""
    if hasattr(model, "predict"):
        if hasattr(model, "feature_names_in_"):  # it was fitted on a DataFrame, and expects one
            import pandas

            points = pandas.DataFrame(points, columns=model.feature_names_in_)
        outputs = np.asarray(model.predict(points))
    elif callable(model):
        outputs = axes.plain(forward(model, points))
    else:
        raise TypeError("Write plot_boundary(model, X, y), with a model, a module or a function.")
    if outputs.shape[:1] != (len(points),):
        raise ValueError(
            f"The model must give an output for each row of points, but gave shape "
            f"{outputs.shape} for {len(points)} rows. Read a feature as x[:, 0], not x[0]."
        )
    return outputs.reshape(len(points), -1)


def _scores(
    model: Any, outputs: np.ndarray, labels: Any, samples: int
) -> tuple[list[Any], np.ndarray]:
    """The classes, and a column of scores for each. The last rows of `outputs` are the data's."""
    known = [] if labels is None else np.unique(labels).tolist()
    if outputs.shape[1] > 1:
        count = outputs.shape[1]
        return known if len(known) == count else list(range(count)), outputs
    said = np.unique(outputs).tolist()
    if (
        hasattr(model, "classes_")
        or outputs.dtype.kind not in "fb"
        or (len(known) > 2 and set(said) <= set(known))
    ):
        classes = np.asarray(getattr(model, "classes_", sorted({*said, *known}))).tolist()
        return classes, (outputs == np.array(classes)) * 1.0
    if len(known) > 2:
        raise ValueError(
            f"The model has one output, but y has {len(known)} different values. plot_boundary "
            "is for classifiers, with one output for two classes or one for each class."
        )
    threshold = 0.5 if said[0] >= 0 and said[-1] <= 1 else 0.0
    if known in ([0, 1],) and threshold == 0:  # logits, or a linear unit that aims at 0 and 1
        errors = [np.sum((outputs[-samples:, 0] > t) != labels) for t in (0, 0.5)]
        near = np.mean((outputs[-samples:, 0] - labels) ** 2) < np.var(labels)
        threshold = 0.5 if near and errors[1] <= errors[0] else 0.0
    return known if len(known) == 2 else [0, 1], np.column_stack(
        [np.full(len(outputs), threshold), outputs]
    )
