"""Operating-system locks, which a process loses the moment that it dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from checkrein.core.errors import StoreError
from checkrein.core.forks import ForkBarrier

FOR_TEMPORAL = ContextVar("for_temporal", default=False)
"""Whether this task works on a run that Temporal gave it."""
_NO_FORK, _OPEN = ForkBarrier(), set["_LockFile"]()


class _LockFile:
    """An open file that no forked child keeps, since its lock would then outlive this process."""

    def __init__(self, path: Path | str, flags: int = os.O_RDWR | os.O_CREAT) -> None:
        with _NO_FORK:
            self._descriptor = os.open(path, flags, 0o600)
            _OPEN.add(self)

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        with _NO_FORK:
            if self in _OPEN:
                _OPEN.remove(self)
                os.close(self._descriptor)


def _close_inherited() -> None:
    for file in list(_OPEN):
        file.close()


os.register_at_fork(after_in_child=_close_inherited)


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Wait for the lock on a file."""
    with closing(_LockFile(path)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


class RunLocks:
    """One file for each run that is being advanced."""

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)

    @contextmanager
    def take(self, run: str) -> Iterator[bool]:
        """Gives False at once if the run is being advanced elsewhere."""
        path = f"{self._folder}/{run}"
        file = _try_lock(path)
        try:
            yield file is not None
        finally:
            if file is not None and file in _OPEN:
                with suppress(OSError):
                    os.unlink(path)
                file.close()

    def held(self, run: str) -> bool:
        try:
            with closing(_LockFile(f"{self._folder}/{run}", os.O_RDONLY)) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False


class OwnLocks(RunLocks):
    """Among Temporal's workers, a frozen process must not keep a run from the others, so locks are its own alone."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._holders: dict[tuple[int, str], object] = {}
        """By process and run."""

    @contextmanager
    def take(self, run: str) -> Iterator[bool]:
        if not FOR_TEMPORAL.get():
            # Callers on one machine, such as the hooks of one session, still take turns.
            with super().take(run) as ours:
                yield ours
            return
        ours = self._holders.setdefault(key := (os.getpid(), run), mark := object()) is mark
        try:
            yield ours
        finally:
            if ours:
                del self._holders[key]

    def held(self, run: str) -> bool:
        """A run whose worker died is given to another, so none counts as interrupted."""
        return True


def _try_lock(path: str) -> _LockFile | None:
    while True:
        try:
            file = _LockFile(path)
        except OSError as error:
            raise StoreError(f"{path} cannot be written: {error.strerror}; nothing goes ahead without it") from None
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        # The last holder may have removed the file between our open and our lock.
        if os.fstat(file.fileno()).st_nlink:
            return file
        file.close()
