"""Large matrix products go to the BLAS that SciPy ships, which uses every core."""

import ctypes
from dataclasses import dataclass
from functools import cache

from .ir import Module
from .memory import Place


@cache
def _gemm(kind: str) -> int:
    """The address of BLAS's matrix product."""
    from scipy.linalg import cython_blas  # slow to import, and small programs never need it

    capsule = cython_blas.__pyx_capi__["sgemm" if kind == "float" else "dgemm"]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    return address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


def by_columns(matrix: Place) -> bool:
    """Whether a matrix is column-major, as BLAS expects."""
    item = matrix.dtype.itemsize
    return matrix.strides[0] == item and matrix.strides[1] >= item * matrix.shape[0]


def takes(matrix: Place) -> bool:
    return by_columns(matrix) or by_columns(matrix.T)


@dataclass
class Gemm:
    """c = a @ b, where each matrix is column-major or row-major."""

    a: Place
    b: Place
    c: Place

    def write(self, module: Module) -> None:
        a, b, c = self.a, self.b, self.c
        if not by_columns(c):
            a, b, c = b.T, a.T, c.T

        def reference(type: str, value: object) -> str:  # Fortran takes everything by pointer
            pointer = module.variable(type)
            module.do(f"store {type} {value}, ptr {pointer}")
            return pointer

        def matrix(m: Place) -> tuple[str, str]:
            leading = m.strides[by_columns(m)] // m.dtype.itemsize
            return module.pointer(m.offset), reference("i32", leading)

        arguments = [
            *(reference("i8", ord("N" if by_columns(m) else "T")) for m in (a, b)),
            *(reference("i32", size) for size in (*c.shape, a.shape[1])),
            *(reference(c.kind, 1.0), *matrix(a), *matrix(b), reference(c.kind, 0.0), *matrix(c)),
        ]
        function = module.value(f"inttoptr i64 {_gemm(c.kind)} to ptr")
        module.do(f"call void {function}({', '.join(f'ptr {arg}' for arg in arguments)})")
