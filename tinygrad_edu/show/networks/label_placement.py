"""Find a spot for a label on each of a bundle of straight lines."""

import math
from collections.abc import Sequence

import numpy as np

Point = tuple[float, float]
Line = tuple[Point, Point]


def spots_on_lines(
    lines: Sequence[Line], sizes: Sequence[Point], margin: float
) -> list[Point] | None:
    """No label covers another or comes within `margin` of its line's ends, and each hides as
    little of the other lines as it can. None if there is no room. The lines run left to right.
    """
    spots: list[Point] = []
    for line, (width, height) in zip(lines, sizes, strict=True):
        (x0, y0), (x1, y1) = line
        costs = {}
        for share in np.linspace(0.1, 0.9, 81):
            x, y = x0 + share * (x1 - x0), y0 + share * (y1 - y0)
            crowded = min(x - x0, x1 - x) < margin + width / 2 or any(
                abs(x - u) < (width + w) / 2 + 3 and abs(y - v) < (height + h) / 2 + 2
                for (u, v), (w, h) in zip(spots, sizes, strict=False)
            )
            if not crowded:
                hidden = sum(_crosses(other, x, y, width, height) for other in lines)
                costs[x, y] = hidden + math.fabs(share - 0.68)  # a weight belongs to its neuron
        if not costs:
            return None
        spots.append(min(costs, key=lambda spot: costs[spot]))
    return spots


def _crosses(line: Line, x: float, y: float, width: float, height: float) -> bool:
    (x0, y0), (x1, y1) = line
    slope = (y1 - y0) / (x1 - x0)
    return abs(y0 + slope * (x - x0) - y) < (height + abs(slope) * width) / 2 + 2
