"""What NumPy's functions mean on nodes. Each is written with our ops, and so needs no rule."""

from . import arithmetic, products, rearranging
from .table import DIFFERENTIABLE, OF_DATA, OF_SHAPE, dispatch, unsupported
