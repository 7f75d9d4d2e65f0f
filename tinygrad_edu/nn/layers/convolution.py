"""Layers that slide a window over images of shape (samples, channels, height, width)."""

import math
from typing import Any

import numpy as np

from ...engine import Builtin, Data, DType, Numeric, Seed, Tensor, as_tensor, is_recording, times
from ...engine.arrays import concatenate, scatter, windows
from ...validation import checked_count
from ..module import Module
from .basic import present, uniform_parameter, wrong_shape
from .composite import Composite

Pair = tuple[int, int]  # for the height, and for the width
Padding = tuple[Pair, Pair]  # (above, below), (left, right)
_AT_ONCE = 200  # images, under no_grad


def _patches(x: Numeric, size: Pair, stride: Pair, padding: Padding, fill: float = 0) -> Numeric:
    """The pixels of each window: (channels, rows, columns, samples, window height, window width).

    With the samples behind the pixels, each copy and each sum runs along many adjacent numbers.
    """
    x = x.transpose(1, 2, 3, 0)
    channels, height, width, samples = x.shape
    (above, below), (left, right) = padding
    if above or below or left or right:
        shape = (channels, above + height + below, left + width + right, samples)
        x = scatter(x, key=np.s_[:, above : above + height, left : left + width], shape=shape)
        if fill:
            border = np.pad(np.zeros((height, width), x.dtype), padding, constant_values=fill)
            x = x + border[:, :, None]
    return windows(x, size=size, step=stride, axes=(1, 2))


@Composite
def conv2d(
    x: Numeric, weight: Numeric, *bias: Numeric, dilation: Pair, groups: int, **window: Any
) -> Numeric:
    """With a filter in each row and a window in each column, it is one matrix product."""
    patches = _patches(x, **window)
    if dilation != (1, 1):
        patches = patches[..., :: dilation[0], :: dilation[1]]
    _, rows, columns, samples, _, _ = patches.shape
    stack = (groups,) if groups > 1 else ()  # each group of channels has a product of its own
    filters = weight.reshape(*stack, len(weight) // groups, -1)
    patches = patches.transpose(0, 4, 5, 1, 2, 3)
    net = filters @ patches.reshape(*stack, filters.shape[-1], rows * columns * samples)
    if bias:
        net = net + bias[0].reshape(*stack, -1, 1)
    return net.reshape(len(weight), rows, columns, samples).transpose(3, 0, 1, 2)


def _first_max_rule(grad: Numeric, out: Numeric, x: Numeric) -> Numeric:
    countdown = np.arange(len(x), 0, -1, dtype=x.dtype).reshape(-1, *[1] * out.ndim)
    ranks = (x == out) * countdown
    return times(ranks == ranks.max(axis=0), grad)


# The maximum along axis 0. The first of several equal ones gets the gradient, as in PyTorch.
first_max = Builtin("first_max", lambda x: x.max(axis=0), _first_max_rule, elementwise=False)


def _stacked(patches: Numeric) -> Numeric:
    """The pixels of a window along the first axis."""
    *others, height, width = patches.shape
    return patches.transpose(4, 5, 0, 1, 2, 3).reshape(height * width, *others)


@Composite
def max_pool2d(x: Numeric, **window: Any) -> Numeric:
    return first_max(_stacked(_patches(x, **window, fill=-math.inf))).transpose(3, 0, 1, 2)


@Composite
def avg_pool2d(x: Numeric, **window: Any) -> Numeric:
    return _stacked(_patches(x, **window)).mean(axis=0).transpose(3, 0, 1, 2)


def _pair(name: str, given: Any, least: int = 1) -> Pair:
    first, second = given if np.shape(given) == (2,) else (given, given)
    return checked_count(name, first, least), checked_count(name, second, least)


class _Sliding(Module):
    """What convolution and pooling share."""

    in_channels: int | None = None
    stride: Pair

    def _slide(
        self, op: Composite, x: Data, size: Pair, padding: Padding, *inputs: Tensor, **params: Any
    ) -> Tensor:
        x, channels = as_tensor(x), self.in_channels or "channels"
        if x.ndim not in (3, 4) or self.in_channels not in (None, x.shape[-3]):
            hint = " Images with one channel need an axis for it: X.reshape(-1, 1, height, width)."
            expected = f"(samples, {channels}, height, width)"
            raise wrong_shape(self, expected, x, hint if x.ndim < 4 else "")
        height, width = (max(1, n - sum(ends)) for n, ends in zip(size, padding, strict=True))
        if x.shape[-2] < height or x.shape[-1] < width:
            expected = f"(samples, {channels}, at least {height}, at least {width})"
            raise wrong_shape(self, expected, x, " Use a smaller kernel_size, or padding.")
        params |= {"size": size, "stride": self.stride, "padding": padding}
        x = x.astype(float) if x.dtype == bool else x
        if x.ndim == 3:  # one image
            return op(x[None], *inputs, **params)[0]
        if not is_recording() and len(x) > _AT_ONCE:  # the copied windows need much memory
            parts = (x[first : first + _AT_ONCE] for first in range(0, len(x), _AT_ONCE))
            return concatenate([op(part, *inputs, **params) for part in parts])
        return op(x, *inputs, **params)


class Conv2d(_Sliding):
    """net[n, o, i, j] = bias[o] + Σ weight[o, c, u, v] × x[n, c, i + u, j + v], over c, u and v.

    `stride` is the distance between windows, `dilation` that between the pixels of one window,
    and `padding` the width of a border of zeros, or "same" or "valid".
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        dilation: int | Pair = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        dtype: DType = None,
        rng: Seed = None,
    ) -> None:
        self.in_channels = checked_count("in_channels", in_channels)
        self.out_channels = checked_count("out_channels", out_channels)
        self.kernel_size, self.stride = _pair("kernel_size", kernel_size), _pair("stride", stride)
        self.dilation, self.groups = _pair("dilation", dilation), checked_count("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must divide both in_channels and out_channels.")
        if isinstance(padding, str) and padding not in ("valid", "same"):
            raise ValueError(f'padding is a number, a pair, "same" or "valid", not {padding!r}.')
        self.padding = padding if isinstance(padding, str) else _pair("padding", padding, 0)
        if self.padding == "same" and self.stride != (1, 1):
            raise ValueError('padding="same" needs stride=1. Give the padding as a number.')
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        rng, inputs = np.random.default_rng(rng), math.prod(shape[1:])
        self.weight = uniform_parameter(shape, inputs, dtype, rng)
        self.bias = uniform_parameter(shape[:1], inputs, dtype, rng) if bias else None

    def forward(self, x: Data) -> Tensor:
        size: Any = [(k - 1) * d + 1 for k, d in zip(self.kernel_size, self.dilation, strict=True)]
        padding: Any
        if self.padding == "same":
            padding = tuple(((n - 1) // 2, n // 2) for n in size)
        else:
            padding = tuple((n, n) for n in ((0, 0) if self.padding == "valid" else self.padding))
        inputs, options = present(self.weight, self.bias), {"dilation": self.dilation}
        return self._slide(conv2d, x, tuple(size), padding, *inputs, groups=self.groups, **options)

    def __repr__(self) -> str:
        return f"Conv2d({self.in_channels}, {self.out_channels}, {self.kernel_size})"


class _Pool2d(_Sliding):
    op: Composite

    def __init__(
        self, kernel_size: int | Pair, stride: int | Pair | None = None, padding: int | Pair = 0
    ) -> None:
        self.kernel_size = _pair("kernel_size", kernel_size)
        self.stride = self.kernel_size if stride is None else _pair("stride", stride)
        self.padding = _pair("padding", padding, 0)
        if any(2 * p > k for p, k in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(f"padding={padding} must be at most half of the kernel_size.")

    def forward(self, x: Data) -> Tensor:
        above, left = self.padding
        return self._slide(self.op, x, self.kernel_size, ((above, above), (left, left)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.kernel_size})"


class MaxPool2d(_Pool2d):
    """The largest pixel of each window. By default the windows lie side by side."""

    op = max_pool2d


class AvgPool2d(_Pool2d):
    """The mean of each window. Padding counts as zeros."""

    op = avg_pool2d
