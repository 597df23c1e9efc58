"""Staying sound across `os.fork`, which copies every lock but only one thread."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class ForkBarrier:
    """A context manager that makes a fork wait until no other thread is inside it."""

    def __init__(self) -> None:
        self.when_empty: list[Callable[[], None]] = []
        """Called just before a fork, while no other thread can enter."""
        self._entry, self._depths = threading.RLock(), dict[int, int]()
        os.register_at_fork(before=self._empty, after_in_parent=self._reopen, after_in_child=self._reset)

    def __enter__(self) -> None:
        if (thread := threading.get_ident()) in self._depths:
            self._depths[thread] += 1
        else:
            with self._entry:
                self._depths[thread] = 1

    def __exit__(self, *_: object) -> None:
        if self._depths[thread := threading.get_ident()] > 1:
            self._depths[thread] -= 1
        else:
            del self._depths[thread]

    def _empty(self) -> None:
        self._entry.acquire()
        while self._depths.copy().keys() - {threading.get_ident()}:
            time.sleep(0.001)
        for prepare in self.when_empty:
            prepare()

    def _reopen(self) -> None:
        self._entry.release()

    def _reset(self) -> None:
        self._entry = threading.RLock()


class ProcessLock:
    """A re-entrant lock that is free in a forked child, where the thread that held it does not exist."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _LOCKS.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _free(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


class cached_property(Generic[T]):
    """As in `functools`, but without the lock that Python 3.11 gives it, which a fork can leave held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


_LOCKS = weakref.WeakSet[ProcessLock]()


def _free_locks() -> None:
    for lock in list(_LOCKS):
        lock._free()


os.register_at_fork(after_in_child=_free_locks)
