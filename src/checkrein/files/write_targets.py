"""Which files the writes of a shell line reach."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from checkrein.shell import Write


def reached(writes: Iterable[Write], root: Path, resolve: Callable[[str], str]) -> Iterator[Write]:
    """With globs expanded and paths resolved. One is `deep` only if it is a folder, and all in it would change."""
    for given, deep, if_there in writes:
        pattern = resolve(given)
        for path in map(resolve, glob.glob(pattern, root_dir=root) or [pattern] * (not if_there)):
            if os.path.isdir(root / path):
                yield from [Write(path, deep=True)] * deep
            elif not os.path.isfile((root / path).parent):
                yield Write(path)
