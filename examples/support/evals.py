"""The set-up for evals.yaml."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory


def fresh_shop() -> Iterator[Path]:
    """A database that the shop fills on first use, and that is deleted after the trial."""
    with TemporaryDirectory() as folder:
        yield Path(folder) / "shop.db"
