"""Check a loss's target against its output, so that a mistake is an error and not a number."""

import numpy as np

from ..engine import Data, Numeric, Tensor, as_tensor, require
from ..engine.arrays import fast_numpy


def matched(output: Data, target: Data) -> tuple[Tensor, Tensor]:
    """Both as Tensors of the output's shape. A column matches a vector; nothing broadcasts."""
    y, t = as_tensor(output), as_tensor(target)
    if y.shape != t.shape:
        if y.shape != (*t.shape, 1) and t.shape != (*y.shape, 1):
            raise ValueError(
                f"The output has shape {y.shape}, but the target has shape {t.shape}. "
                "Give one target for each output. For class labels, use nn.cross_entropy."
            )
        if t.requires_grad:
            t = t.reshape(y.shape)
        else:
            t = Tensor.constant(t.snapshot().reshape(y.shape), t.label)
    if 0 in y.shape:
        raise ValueError(f"The output is empty, with shape {y.shape}. Give at least one sample.")
    return y, _in_precision_of(y, t)


def _in_precision_of(output: Tensor, target: Tensor) -> Tensor:
    dtype = np.dtype(float) if output.dtype == bool else output.dtype
    if target.dtype == dtype:
        return target
    if target.requires_grad:
        return target.astype(dtype)
    return Tensor.constant(target.snapshot().astype(dtype), target.label)


def _require(valid: Numeric, data: Numeric, rule: str, remedy: str) -> None:
    def refuse() -> None:
        raise ValueError(f"{rule}, but got {np.asarray(data)[~valid].flat[0]:g}. {remedy}")

    require(valid, refuse)


def require_probabilities(tensor: Tensor, name: str, remedy: str) -> None:
    data = tensor.snapshot()
    valid = (data >= 0) & (data <= 1)
    if name == "output":  # a run that has diverged gives a NaN loss, as every other loss does
        valid = valid | (data != data)
    _require(valid, data, f"The {name} must be between 0 and 1", remedy)


def require_binary_target(_: Tensor, target: Tensor) -> None:
    require_probabilities(target, "target", "Encode the two classes as 0 and 1.")


def require_binary_output(output: Tensor, target: Tensor) -> None:
    require_probabilities(output, "output", "For logits, use binary_cross_entropy_with_logits.")
    require_binary_target(output, target)


def require_zero_or_one(_: Tensor, target: Tensor) -> None:
    data = target.snapshot()
    remedy = "Encode the two classes as 0 and 1."
    _require((data == 0) | (data == 1), data, "The target must be 0 or 1", remedy)


def with_classes_last(logits: Numeric, target: Data, axis: int | None) -> tuple[Tensor, Tensor]:
    shape = logits.shape
    if axis is not None:
        target = np.moveaxis(target, axis, -1) if target.shape == shape else target
        logits = np.moveaxis(logits, axis, -1)
    elif len(shape) > 2 and target.shape == (shape[0], *shape[2:]):
        raise ValueError(
            f"Logits of shape {shape} fit labels of shape {target.shape} with the classes on axis "
            "1, as PyTorch has them. Say which axis holds the classes: axis=1, or axis=-1."
        )
    if not shape or logits.shape[-1] < 2 or 0 in shape:
        raise ValueError(
            f"The logits must have shape (samples, classes), (classes,) or (samples, positions, "
            f"classes), but have {shape}. For a single logit per sample, use "
            "binary_cross_entropy_with_logits."
        )
    return logits, target


_LABELS_OR_ROWS = "Give one label for each row of logits, or one-hot rows."


def probability_rows(logits: Tensor, target: Tensor) -> Tensor:
    """The target, once each of its rows has proved to be a distribution."""
    target = _in_precision_of(logits, target)
    require_probabilities(target, "target", _LABELS_OR_ROWS)
    sums = target.snapshot().sum(axis=-1)
    _require(abs(sums - 1) < 0.01, sums, "Each row of the target must sum to 1", _LABELS_OR_ROWS)
    return target


def is_one_hot(data: Numeric) -> bool:
    return bool(np.ndim(data) and np.isin(data, (0, 1)).all() and np.all(np.sum(data, -1) == 1))


def one_hot_rows(logits: Tensor, target: Tensor) -> Tensor:
    """e_y for each label y."""
    h, labels = logits.snapshot(), target.snapshot()
    samples, classes = h.shape[:-1], h.shape[-1]
    if labels.shape == samples:
        labels = labels[..., None]
    elif labels.shape != (*samples, 1):
        raise ValueError(
            f"The logits have shape {h.shape}, but the target has shape {target.shape}. "
            + _LABELS_OR_ROWS
        )
    one_hot = labels == fast_numpy.arange(classes)

    def refuse() -> None:
        wrong = float(labels[~one_hot.any(axis=-1)].flat[0])
        hint = " Labels start at 0, so subtract 1 from each." if wrong == classes else ""
        raise ValueError(
            f"With {classes} classes, a label must be a whole number from 0 to {classes - 1}, "
            f"but got {wrong:g}.{hint}"
        )

    require(fast_numpy.count_true(one_hot) == labels.size, refuse)
    return Tensor.constant(one_hot.astype(h.dtype), "e_y")
