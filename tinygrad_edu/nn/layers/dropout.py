"""Dropout, and its random numbers."""

from functools import lru_cache

import numpy as np

from ...engine import Data, Numeric, Seed, Tensor, as_tensor
from ...validation import checked_number
from ..module import Module
from ..side_effects import Buffer, RandomState, watched

_PRIME = 2**31 - 1


class Dropout(Module):
    """In training, sets each element to 0 with probability p, and divides the rest by 1 − p.

    That keeps the mean, so after `.eval()` the layer has nothing to do (Srivastava et al.).
    """

    def __init__(self, p: float = 0.5, *, rng: Seed = None) -> None:
        self.p = checked_number("p", p, at_least=0, at_most=1)
        self.random = _Generator(rng)

    @watched
    def forward(self, x: Data) -> Tensor:
        x = as_tensor(x)
        if not self.training or self.p == 0:
            return x
        keep = self.random.uniform(x.shape) >= self.p
        scale = 1 / (1 - self.p) if self.p < 1 else 0.0
        mask = keep.astype(float if x.dtype == bool else x.dtype) * scale
        return x * Tensor.constant(mask, "dropout_mask")

    def __repr__(self) -> str:
        return f"Dropout({self.p})"


class _Generator(RandomState):
    """Random numbers from plain arithmetic, so that compiled code draws the very same ones.

    Each draw takes the next whole number k of Lehmer's generator. Each element has a fixed random
    number a, and draws the fractional part of k × a.
    """

    def __init__(self, rng: Seed) -> None:
        self.k = Buffer(np.random.default_rng(rng).integers(1, _PRIME))

    def uniform(self, shape: tuple[int, ...]) -> Numeric:
        k = self.k.snapshot() * 48271
        k = k - _PRIME * np.floor(k / _PRIME)  # k % _PRIME
        self.k.assign(k)
        products = k * _fixed_numbers(shape)
        return products - np.floor(products)


@lru_cache(maxsize=8)
def _fixed_numbers(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).random(shape)
