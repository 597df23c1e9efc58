"""A small cache of what was used last."""

from typing import Generic, TypeVar

from checkrein.core.forks import ProcessLock

T = TypeVar("T")


class Recent(Generic[T]):
    """Values by name, of which the oldest make room for new ones. Any thread may use it."""

    def __init__(self, most: int) -> None:
        self._most, self._values, self._lock = most, dict[str, T](), ProcessLock()

    def keep(self, name: str, value: T) -> None:
        with self._lock:
            self._values.pop(name, None)
            self._values[name] = value
            if len(self._values) > self._most:
                del self._values[next(iter(self._values))]

    def take(self, name: str) -> T | None:
        """It is then the caller's alone."""
        with self._lock:
            return self._values.pop(name, None)
