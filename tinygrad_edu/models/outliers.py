"""Find the samples that lie far from the rest. Only a model that tunes itself leaves any out.

One outlier can set a column's mean and standard deviation, so the measures here are robust ones.
"""

import numpy as np

from .solvers import chunks

_FAR = 10  # typical deviations


def median_and_deviation(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and its typical deviation: the upper quartile of those that are not 0.

    Leaving out the zeros keeps a sparse column from looking like a constant with outliers.
    """
    if len(data) > 1000:
        data = data[np.random.default_rng(0).integers(len(data), size=500)]
    columns = np.array(data.T, float, order="C")  # a row in memory sorts much faster
    columns.sort()
    median = columns[:, (len(data) - 1) // 2]
    deviations = np.sort(abs(columns - median[:, None]))
    quartile = len(data) - 1 - (np.count_nonzero(deviations, axis=1) + 2) // 4
    typical = deviations[np.arange(len(columns)), quartile]
    return median, np.where(typical, typical, np.inf)  # a constant has no outliers


def distances(data: np.ndarray, units: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray:
    """How far out each row's farthest value is. `units` are each column's centre and scale."""
    centre, unit = units or median_and_deviation(data)
    parts = (abs(data[rows] - centre) / unit for rows in chunks(*data.shape))
    return np.concatenate([part.max(axis=1) for part in parts])


def in_the_bulk(distance: np.ndarray) -> np.ndarray:
    """Which samples are not in a tail. At least half of them are not."""
    return distance <= max(_FAR, np.median(distance))


def before_the_gap(distance: np.ndarray, gap: float = 100, known: float = 0) -> np.ndarray:
    """Which samples are no gross errors. A heavy tail thins out gradually, but an error lies `gap`
    times as far out as all nearer samples, and as a distance that is `known` to occur."""
    known = known or max(1, np.median(distance))
    ordered = np.append(known, np.sort(distance[distance > known]))
    last = np.argmax(np.append(ordered[1:] / gap > ordered[:-1], True))
    return distance <= ordered[last]
