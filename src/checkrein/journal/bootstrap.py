"""Opening a journal: its database, and the key and the salt that its first process gave it."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from checkrein.core.errors import StoreError, needs_extra
from checkrein.journal import db_locks
from checkrein.journal.database import Database
from checkrein.journal.file_locks import exclusive
from checkrein.journal.keys import FILE_VARIABLE, VARIABLE, Keys, Source, generate
from checkrein.journal.sqlite import Sqlite, path_in
from checkrein.journal.transaction import Transaction, Writes
from checkrein.journal.writer import commit_now

DEFAULT, KEYS, USED = "journal.db", "keys.pem", "journals"
"""Files in the state folder. The last lists the databases that have been opened from it."""
_META = "SELECT name, value FROM meta"
_SALT = re.compile("[0-9a-f]{64}")
_FOUND = "INSERT INTO meta VALUES (:name, :value)"


def is_postgres(url: str) -> bool:
    return url.strip().lower().startswith(("postgresql://", "postgres://", "postgresql+psycopg://"))


def open_database(url: str | None, folder: Path) -> Database:
    """A journal that this folder has used before is never replaced by an empty one."""
    database: Database
    if url and is_postgres(url):
        with needs_extra("postgres"):
            from checkrein.journal.postgres import Postgres
        database = Postgres(url.strip())
    else:
        path = path_in(url) if url else folder / DEFAULT
        # Before SQLite sees it, and deletes the log that may belong to it.
        if _was_used(folder, str(path)) and not (path.exists() and path.stat().st_size):
            raise _lost(folder, str(path))
        database = Sqlite(path)
    if _was_used(folder, database.name) and not database.rows(_META):
        database.close()
        raise _lost(folder, database.name)
    return database


def _label(folder: Path, name: str) -> str:
    """It stays the same when the folder is moved."""
    return sha256(os.fsencode(name.removeprefix(f"{folder}/"))).hexdigest()


def _was_used(folder: Path, name: str) -> bool:
    has_key = (folder / KEYS).exists()
    try:
        return _label(folder, name) in (folder / USED).read_text("ascii", "replace").split()
    except FileNotFoundError:
        # Release 0.1 kept no list, and made the key together with the journal.
        return has_key and name == str(folder / DEFAULT)


def _note_use(folder: Path, *names: str) -> None:
    with open(os.open(folder / USED, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "r+", errors="replace") as file:
        known = file.read().split()
        file.writelines(f"{label}\n" for name in names if (label := _label(folder, name)) not in known)


def _lost(folder: Path, name: str) -> StoreError:
    return StoreError(
        f"the journal at {name} is missing or empty, though this project has used it. Restore it from a backup. "
        f"To start afresh on purpose, move the folder {folder} away: every switch is then on again, "
        "the spend is forgotten, and requests that were already handled can run again"
    )


def open_keys(database: Database, folder: Path, given: Source | None) -> tuple[Keys, bytes]:
    """The keys that were given, or else those in the state folder; and the journal's salt."""
    keys, own = None if given is None else Keys(given), folder / KEYS
    meta = dict(database.rows(_META)) or _found(database, own, keys)
    if "key" not in meta or not _SALT.fullmatch(str(meta.get("salt"))):
        raise StoreError(f"the table meta of the journal at {database.name} is damaged; restore a backup")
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
    # A folder that cannot be written is only being read, and nothing can be started from it.
    with suppress(OSError):
        _note_use(folder, database.name)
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
        _note_use(own.parent)
        commit_now(database, tx)
    return dict(database.rows(_META))


def recorded_key(database: Database) -> str:
    return str(dict(database.rows(_META))["key"])


def name_of_salt(read: Callable[..., Iterable[Any]]) -> str:
    """Each run carries this among its signed facts, since with another salt no used key would be recognised."""
    return sha256(str(dict(read(_META)).get("salt")).encode(errors="replace")).hexdigest()[:8]
