"""How far a measured rate, or a difference between two, can be trusted."""

from math import sqrt
from statistics import NormalDist

SIGNIFICANCE = 0.05
_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)


def wilson_interval(rate: float, size: int) -> tuple[float, float]:
    """The 95% interval, which stays wide at a rate of 0 or 1."""
    spread = _Z**2 / size
    middle = (rate + spread / 2) / (1 + spread)
    half = sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return max(0.0, middle - half), min(1.0, middle + half)


def sign_test(better: int, worse: int) -> float:
    """The chance of a split at least this uneven, either way, between two that are equally good."""
    pairs, ways, tail = better + worse, 1, 0
    for count in range(min(better, worse) + 1):
        tail, ways = tail + ways, ways * (pairs - count) // (count + 1)
    return min(1.0, 2 * tail / (1 << pairs))
