"""Limits how often each token may be used."""

import math
import time

from fastapi import HTTPException

from checkrein.config import Rate


class RateLimit:
    """A token bucket for each name, in this process. A whole span's requests may come at once."""

    def __init__(self, rate: Rate) -> None:
        self._rate, self._per_second = rate, rate.runs / rate.per.total_seconds()
        self._buckets: dict[str, tuple[float, float]] = {}
        """How many requests were left, and when."""

    def admit(self, name: str) -> None:
        now = time.monotonic()
        left, then = self._buckets.get(name, (self._rate.runs, now))
        if (left := min(self._rate.runs, left + (now - then) * self._per_second)) < 1:
            wait = math.ceil((1 - left) / self._per_second)
            said = f"The token of {name} is over its rate of {self._rate} requests. Try again in {wait} s."
            raise HTTPException(429, said, {"Retry-After": str(wait)})
        self._buckets[name] = left - 1, now
