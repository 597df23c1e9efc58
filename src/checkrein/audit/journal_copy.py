"""Copies a journal from SQLite to PostgreSQL."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from checkrein.audit.verification import Verification, make_checkpoint, verify
from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, NotFound, StoreError, needs_extra
from checkrein.journal.bootstrap import is_postgres
from checkrein.journal.sqlite import Sqlite
from checkrein.kernel.kernel import Kernel


def copy(kernel: Kernel, actor: Actor, file: Path | None) -> Verification:
    """Into the kernel's own database. Returns the copy's verification against a checkpoint of the original."""
    if not (url := kernel.database_url) or not is_postgres(url):
        raise ConfigError("set CHECKREIN_DB to the postgresql:// URL of the database to copy into")
    if not (file := (file or kernel.folder / "journal.db").absolute()).is_file() or not file.stat().st_size:
        raise NotFound(f"there is no journal at {file}; name one, as in checkrein audit copy FILE")
    with needs_extra("postgres"):
        from checkrein.journal import copying
    old = replace(kernel, database_url=f"sqlite:///{quote(str(file))}", _journal=None)
    checkpoint: dict[str, object] = {}

    def check_source() -> None:
        try:
            checkpoint.update(make_checkpoint(old, actor))
        except StoreError as error:
            raise StoreError(f"nothing was copied: {error}") from None

    # A journal that was open here has a salt that the copy replaces.
    kernel.close_journal()
    source = old.journal.database
    assert isinstance(source, Sqlite)
    try:
        copying.copy(source, url, check_source)
    finally:
        source.close()
    return verify(kernel, actor, checkpoint)
