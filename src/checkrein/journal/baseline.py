"""The baseline: the rows that a journal of the first format held beyond what its events say, signed once.

It is stored in parts that are named by their digests, and one signed head that lists them.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from typing import Any

from checkrein.core.values import canonical
from checkrein.journal import token_rows
from checkrein.journal.chain import rows_by_run
from checkrein.journal.database import Database, Snapshot
from checkrein.journal.derived import Change
from checkrein.journal.keys import Keys
from checkrein.journal.replay import AT_ONCE, for_tables, replaying
from checkrein.journal.tables import DERIVED
from checkrein.journal.transaction import Transaction
from checkrein.journal.writer import commit_now

NONE = "none"
"""What the runs of a journal that needs no baseline name as theirs."""
PURPOSE = b"checkrein baseline "
_PART = "SELECT body FROM baseline WHERE part = :part"
_STORE = "INSERT INTO baseline VALUES (:part, :body) ON CONFLICT DO NOTHING"
# Once a run names a baseline, removing that one must not get tampered rows signed in its place.
_IS_DUE = """SELECT EXISTS (SELECT 1 FROM events) AND NOT EXISTS (SELECT 1 FROM baseline WHERE part = 'head')
    AND NOT EXISTS (SELECT 1 FROM events WHERE seq = 1 AND facts LIKE '%"baseline":%')"""


class BrokenBaseline(Exception):
    """The baseline is not as it was signed."""


def is_due(read: Callable[..., Iterable[Any]]) -> bool:
    [(due,)] = read(_IS_DUE)
    return bool(due)


def name_of(read: Callable[..., Iterable[Any]]) -> str:
    """Every later run carries this among its signed facts."""
    return next((_digest(str(head))[:16] for (head,) in list(read(_PART, part="head"))), NONE)


def sign(database: Database, keys: Keys) -> None:
    """Processes that do this at once find the same rows, since none records anything until there is a head."""
    tables, parts = [table for table in DERIVED if table.in_baseline], list[str]()
    tx = Transaction()
    token_rows.sign_all(tx, database, keys)
    tx.read(_IS_DUE, _require_due)
    with suppress(_AlreadySigned):
        commit_now(database, tx)
        with database.snapshot() as snapshot, replaying(tables) as replay:
            _require_due([(is_due(snapshot),)])
            for rows in rows_by_run(snapshot):
                # A damaged run is the audit's to name, and must not keep the journal shut.
                with suppress(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
                    replay.add_run(rows[0].run, for_tables(rows))
            found = (one for table in tables for one in replay.differences(table, snapshot))
            changes = (change for one in found for change in one.changes(one.expected, one.stored))
            while some := list(islice(changes, AT_ONCE)):
                body = json.dumps(some, separators=(",", ":"), default=repr)
                parts.append(_store(database, _digest(body), body))
        _store(database, "head", canonical({"parts": parts, "signature": keys.sign(PURPOSE, parts)}))


def changes(snapshot: Snapshot, keys: Keys) -> Iterator[Change]:
    """Raises BrokenBaseline, possibly after some that are sound."""
    for (body,) in list(snapshot(_PART, part="head")):
        try:
            head = json.loads(body)
            signed = keys.has_signed(PURPOSE, head["parts"], head["signature"])
        except (ValueError, LookupError, TypeError, RecursionError):
            signed = False
        if not signed:
            raise BrokenBaseline("was changed, or is not signed by a trusted key")
        for part in head["parts"]:
            bodies = [str(body) for (body,) in snapshot(_PART, part=part)]
            if list(map(_digest, bodies)) != [part]:
                raise BrokenBaseline("has a part that was changed or removed")
            yield from (Change(*change) for change in json.loads(bodies[0]))


class _AlreadySigned(Exception):
    """Another process was quicker."""


def _require_due(rows: list[tuple[bool]], _: object = None) -> None:
    if not rows[0][0]:
        raise _AlreadySigned


def _store(database: Database, part: str, body: str) -> str:
    (tx := Transaction()).write(_STORE, part=part, body=body)
    commit_now(database, tx)
    return part


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()
