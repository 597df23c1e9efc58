"""Opening a journal: its database, and the key and the salt that its first process gave it."""

import os
from pathlib import Path
from typing import Any

from checkrein.core.errors import StoreError, needs_extra
from checkrein.journal import db_locks
from checkrein.journal.database import Database
from checkrein.journal.file_locks import exclusive
from checkrein.journal.keys import FILE_VARIABLE, VARIABLE, Keys, Source, generate
from checkrein.journal.sqlite import Sqlite
from checkrein.journal.transaction import Transaction, Writes
from checkrein.journal.writer import commit_together

_META = "SELECT name, value FROM meta"
_FOUND = "INSERT INTO meta VALUES (:name, :value)"


def is_postgres(url: str) -> bool:
    return url.strip().lower().startswith(("postgresql://", "postgres://", "postgresql+psycopg://"))


def open_database(url: str | None, folder: Path) -> Database:
    if not url or not is_postgres(url):
        return Sqlite(url, folder)
    with needs_extra("postgres"):
        from checkrein.journal.postgres import Postgres
    return Postgres(url.strip())


def open_keys(database: Database, own: Path, given: Source | None) -> tuple[Keys, bytes]:
    """The keys that were given, or else those in the state folder; and the journal's salt."""
    keys = None if given is None else Keys(given)
    meta = dict(database.rows(_META)) or _found(database, own, keys)
    if keys is not None:
        fits = meta["key"] in keys.signers()
    else:
        # A rotation replaces this file before it is recorded, so the public half is enough.
        keys = Keys(own) if own.exists() else None
        fits = keys is not None and keys.public(meta["key"]) is not None
    if keys is None or not fits:
        advice = "restore that file from your backup, or from the project that made the journal"
        if given is not None or database.shared:
            advice = f"give every process the journal's key, in {VARIABLE} or in a file named by {FILE_VARIABLE}"
        where = keys.where if keys else own
        raise StoreError(f"this journal is signed with the key {meta['key']}, which is not in {where}; {advice}")
    keys.chosen = meta["key"]
    return keys, bytes.fromhex(meta["salt"])


def _found(database: Database, own: Path, keys: Keys | None) -> dict[str, str]:
    """Of the machines that start on an empty database, only the one whose key is recorded keeps a new key."""
    tx = Transaction()

    def found(rows: list[Any], writes: Writes) -> None:
        [(has_key, has_records)] = rows
        if has_key:
            return
        if has_records:
            raise StoreError(f"the journal at {database.name} has records and names no key; restore a backup")
        if keys is None and not own.exists():
            Keys.create(own, generate())
        writes.write(_FOUND, name="key", value=(keys or Keys(own)).signer()[0])
        writes.write(_FOUND, name="salt", value=os.urandom(32).hex())

    tx.locks.append(db_locks.named("meta"))
    tx.read("SELECT EXISTS (SELECT 1 FROM meta), EXISTS (SELECT 1 FROM events)", found)
    with exclusive(own.with_suffix(".lock")):
        if error := commit_together(database, [tx])[0]:
            raise error
    return dict(database.rows(_META))


def recorded_key(database: Database) -> str:
    return str(dict(database.rows(_META))["key"])
