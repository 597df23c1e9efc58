"""Operating-system locks, which a process loses the moment that it dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from checkrein.core.errors import StoreError

FOR_TEMPORAL = ContextVar("for_temporal", default=False)
"""Whether this task works on a run that Temporal gave it."""


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Wait for the lock on a file."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class RunLocks:
    """One file for each run that is being advanced."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = str(folder)

    @contextmanager
    def take(self, run: str) -> Iterator[bool]:
        """Gives False at once if the run is being advanced elsewhere."""
        path = f"{self._folder}/{run}"
        descriptor = _try_lock(path)
        try:
            yield descriptor is not None
        finally:
            if descriptor is not None:
                with suppress(OSError):
                    os.unlink(path)
                os.close(descriptor)

    def held(self, run: str) -> bool:
        try:
            descriptor = os.open(f"{self._folder}/{run}", os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False


class OwnLocks(RunLocks):
    """Among Temporal's workers, a frozen process must not keep a run from the others, so locks are its own alone."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._holders: dict[str, object] = {}

    @contextmanager
    def take(self, run: str) -> Iterator[bool]:
        if not FOR_TEMPORAL.get():
            # Callers on one machine, such as the hooks of one session, still take turns.
            with super().take(run) as ours:
                yield ours
            return
        ours = self._holders.setdefault(run, mark := object()) is mark
        try:
            yield ours
        finally:
            if ours:
                del self._holders[run]

    def held(self, run: str) -> bool:
        """A run whose worker died is given to another, so none counts as interrupted."""
        return True


def _try_lock(path: str) -> int | None:
    while True:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StoreError(f"{path} cannot be written: {error.strerror}; nothing goes ahead without it") from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        # The last holder may have removed the file between our open and our lock.
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)
