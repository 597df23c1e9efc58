"""A small cache of what was used last."""

from typing import Generic, TypeVar

from checkrein.core.forks import ProcessLock

T = TypeVar("T")


class Recent(Generic[T]):
    """Values by name, up to a total weight. The oldest make room for new ones. Any thread may use it."""

    def __init__(self, most: int) -> None:
        self._room, self._values, self._lock = most, dict[str, tuple[T, int]](), ProcessLock()

    def keep(self, name: str, value: T, weight: int) -> None:
        with self._lock:
            self.take(name)
            self._values[name], self._room = (value, weight), self._room - weight
            while self._room < 0:
                self.take(next(iter(self._values)))

    def take(self, name: str) -> T | None:
        """It is then the caller's alone."""
        with self._lock:
            value, weight = self._values.pop(name, (None, 0))
            self._room += weight
            return value
