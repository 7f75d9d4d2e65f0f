"""Labels are stored as floats, but users index lists with them."""

from typing import Any


class WholeNumber(float):
    """A float that may also be an index, as in `letters[label.item()]`."""

    __slots__ = ()

    def __index__(self) -> int:
        return int(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def whole_or_float(number: Any) -> Any:
    return WholeNumber(number) if type(number) is float and number.is_integer() else number
