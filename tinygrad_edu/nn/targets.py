"""Check a loss's target against its output, so that a mistake is an error and not a number."""

from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.ops import require
from ..engine.tensor import as_tensor


def matched(output: Any, target: Any) -> tuple[Tensor, Tensor]:
    """Both as Tensors of the output's shape. A column matches a vector; nothing broadcasts."""
    y, t = as_tensor(output), as_tensor(target)
    if y.shape != t.shape:
        if y.shape != (*t.shape, 1) and t.shape != (*y.shape, 1):
            raise ValueError(
                f"The output has shape {y.shape}, but the target has shape {t.shape}. "
                "Give one target for each output."
            )
        t = t.reshape(y.shape)
    return y, _in_precision_of(y, t)


def _in_precision_of(output: Tensor, target: Tensor) -> Tensor:
    dtype = np.dtype(float) if output.dtype == bool else output.dtype
    return target if target.dtype == dtype else target.astype(dtype)


def _require(valid: Any, data: Any, rule: str, remedy: str) -> None:
    def refuse() -> None:
        raise ValueError(f"{rule}, but got {np.asarray(data)[~valid].flat[0]:g}. {remedy}")

    require(valid, refuse)


def require_probabilities(tensor: Tensor, name: str, remedy: str) -> None:
    data = tensor.snapshot()
    valid = (data >= 0) & (data <= 1)
    if name == "output":  # a run that has diverged gives a NaN loss, as every other loss does
        valid = valid | (data != data)
    _require(valid, data, f"The {name} must be between 0 and 1", remedy)


def require_zero_or_one(target: Tensor) -> None:
    data = target.snapshot()
    remedy = "Encode the two classes as 0 and 1."
    _require((data == 0) | (data == 1), data, "The target must be 0 or 1", remedy)


def class_probabilities(logits: Tensor, target: Tensor) -> Tensor:
    """One row of probabilities for each sample: the given rows, or e_y for each label y."""
    shape = logits.shape
    if len(shape) not in (1, 2) or shape[-1] < 2 or not shape[0]:
        raise ValueError(
            f"The logits must have shape (samples, classes) or (classes,), but have {shape}. "
            "For a single logit per sample, use binary_cross_entropy_with_logits."
        )
    if target.shape == shape:
        target = _in_precision_of(logits, target)
        remedy = "Give one label for each row of logits, or one-hot rows."
        require_probabilities(target, "target", remedy)
        sums = target.snapshot().sum(axis=-1)
        _require(abs(sums - 1) < 0.01, sums, "Each row of the target must sum to 1", remedy)
        return target
    labels = target.snapshot()
    if labels.shape == shape[:-1]:
        labels = labels[..., None]
    elif labels.shape != (*shape[:-1], 1):
        raise ValueError(
            f"The logits have shape {shape}, but the target has shape {target.shape}. "
            "Give one label for each row of logits, or one-hot rows."
        )
    classes = shape[-1]
    one_hot = labels == np.arange(classes, dtype=float)

    def refuse() -> None:
        wrong = float(labels[~one_hot.any(axis=-1)].flat[0])
        hint = f" Labels start at 0: subtract 1 from labels 1…{classes}." * (wrong == classes)
        raise ValueError(
            f"With {classes} classes, a label must be a whole number from 0 to {classes - 1}, "
            f"but got {wrong:g}.{hint}"
        )

    require(np.add.reduce(one_hot, axis=None) == labels.size, refuse)
    dtype = float if logits.dtype == bool else logits.dtype
    return Tensor.constant(one_hot.astype(dtype), "e_y")
