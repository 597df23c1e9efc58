"""The second format. Each function adds what one feature stores."""

import json
from contextlib import suppress
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text, text

from checkrein.core.events import Event
from checkrein.journal import search_index

revision = "0002"
down_revision = "0001"
_TEXT = Text().with_variant(Text(collation="C"), "postgresql")
"""Ids and times are compared byte by byte, whatever the server's locale."""


def _key(name: str, kind: Any = _TEXT) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _given(name: str, kind: Any = _TEXT) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _table(name: str, *columns: Column[Any]) -> None:
    op.create_table(name, *columns, sqlite_with_rowid=False)


def upgrade() -> None:
    _signed_tables()
    _quotas()
    _provider_sessions()
    _search()
    _guard_sessions()


def _signed_tables() -> None:
    """Both are filled when the journal is next opened, since that takes the key."""
    _table("baseline", _key("part"), _given("body"))
    for table in ("tokens", "passes"):
        op.add_column(table, Column("signature", _TEXT))


def _quotas() -> None:
    _table("quota_totals", _key("account"), _key("digits", Integer()), _key("period"), _given("amount", BigInteger()))
    _table("quota_accounts", _key("account"), *map(_given, ("quota", "run", "at")), Column("tenant", _TEXT))
    op.create_index("quota_accounts_by_use", "quota_accounts", ["quota", "at"])


def _provider_sessions() -> None:
    _table("provider_sessions", _key("digest"), _given("person"), _given("expires"), _given("signature"))


def _search() -> None:
    """Earlier runs get no `words`, so a search reads their events."""
    op.add_column("runs", Column("words", _TEXT))
    _table("search_terms", _key("term", BigInteger()), _key("run"), _given("prunable", Integer()))
    op.execute("CREATE INDEX search_terms_by_run ON search_terms (run) WHERE prunable = 1")
    connection, after = op.get_bind(), {"run": "", "seq": 0}
    select = text("""SELECT run, seq, kind, facts, content FROM events WHERE (run, seq) > (:run, :seq)
        AND kind NOT IN ('started', 'asked', 'answered', 'intended', 'acted') ORDER BY run, seq LIMIT 500""")
    while events := connection.execute(select, after).all():
        rows: list[dict[str, Any]] = []
        for run, seq, kind, facts, content in events:
            # A damaged run is the audit's to name, and must not keep the journal shut.
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                event = Event.stored(kind, "", json.loads(facts), json.loads(content or "{}"), seq)
                rows += search_index.rows_of(run, event)
        if rows:
            connection.execute(text(search_index.ADD), rows)
        after = {"run": events[-1].run, "seq": events[-1].seq}


def _guard_sessions() -> None:
    op.execute("CREATE INDEX runs_of_guards ON runs (changed_at, started_at, tenant) WHERE flow = 'guard'")
