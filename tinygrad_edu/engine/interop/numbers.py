"""Numbers that allow for what users do with them out of habit."""

from typing import Any, NoReturn


class WholeNumber(float):
    """A float that may also be an index, as in `letters[label.item()]`."""

    __slots__ = ()

    def __index__(self) -> int:
        return int(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


class Size(int):
    """The `.size` of a Tensor, which PyTorch's users call."""

    __slots__ = ()

    def __call__(self, *axis: int) -> NoReturn:
        raise TypeError("t.size is the number of elements, as in NumPy. Use t.shape.")

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def whole_or_float(number: Any) -> Any:
    return WholeNumber(number) if type(number) is float and number.is_integer() else number
