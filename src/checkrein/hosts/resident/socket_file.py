"""Locking and removing the socket file of a resident, so that two processes never replace it at once."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_LOCK_SECONDS = 2


def withdraw(address: str, inode: int | None = None) -> None:
    """Make way for a new resident. With `inode`, only if no new one has taken the address yet."""
    with suppress(OSError), locked(os.path.dirname(address)):
        if inode in (None, os.stat(address).st_ino):
            os.unlink(address)


@contextmanager
def locked(folder: str) -> Iterator[None]:
    descriptor, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + _LOCK_SECONDS
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
        yield
    finally:
        os.close(descriptor)
