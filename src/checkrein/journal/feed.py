"""The events of all runs in the order in which they were written, for following the journal as it grows."""

from typing import NamedTuple

from checkrein.journal.database import Database

AT_ONCE = 500


class FeedEntry(NamedTuple):
    """An event without its content, and its place among the events of all runs."""

    place: int
    run: str
    seq: int
    at: str
    kind: str
    facts: str
    name: str


def end(database: Database) -> int:
    return int(database.rows("SELECT COALESCE(MAX(rowid), 0) FROM events")[0][0])


def since(database: Database, place: int, tenant: str | None) -> tuple[list[FeedEntry], int]:
    """What a tenant may see of the next events, and the place to go on from."""
    last = min(end(database), place + AT_ONCE)
    # An event with an earlier number may be committed later, and going past it now would skip it for good.
    if last <= place or not database.settled():
        return [], place
    own = "" if tenant is None else "AND tenant = :tenant"
    # CROSS JOIN keeps SQLite from starting with all of a tenant's runs.
    sql = f"""SELECT events.rowid, events.run, events.seq, at, kind, facts, name
        FROM events CROSS JOIN runs WHERE runs.run = events.run
        AND events.rowid > :place AND events.rowid <= :last {own}
        ORDER BY events.rowid"""
    return [FeedEntry(*row) for row in database.rows(sql, place=place, last=last, tenant=tenant)], last
