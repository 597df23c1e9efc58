"""Saves copies of screenshots, minutes and plans from the journal as files, for people at a terminal."""

import os
import tempfile
from pathlib import Path
from urllib.parse import quote

from checkrein.core.errors import StoreError
from checkrein.kernel.kernel import Kernel

FOLDER = "approvals"


def save(kernel: Kernel, name: str, data: bytes, *, once: bool = False) -> Path:
    """`name` starts with the run's id and a dash. With `once`, a file that a person may have edited is left alone.

    Only its owner can read the file, and a viewer never finds half of it.
    """
    path = kernel.folder / FOLDER / quote(name, safe="")
    try:
        if not (once and path.exists()):
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, prefix=path.name, delete=False) as file:
                file.write(data)
            os.replace(file.name, path)
    except OSError as error:
        raise StoreError(f"a copy cannot be written to {path}: {error.strerror}") from None
    return path


def forget(kernel: Kernel, run: str) -> None:
    # An editor's backup and swap files have the name in the middle of theirs.
    for path in (kernel.folder / FOLDER).glob(f"*{run}-*"):
        path.unlink(missing_ok=True)
