"""The second format. Each function adds what one feature stores."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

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


def _signed_tables() -> None:
    """Both are filled when the journal is next opened, since that takes the key."""
    _table("baseline", _key("part"), _given("body"))
    for table in ("tokens", "passes"):
        op.add_column(table, Column("signature", _TEXT))


def _quotas() -> None:
    _table("quota_totals", _key("account"), _key("digits", Integer()), _key("period"), _given("amount", BigInteger()))


def _provider_sessions() -> None:
    _table("provider_sessions", _key("digest"), _given("person"), _given("expires"), _given("signature"))


def _search() -> None:
    """The events in which a person acted, and those in which a rule fired."""
    acts = """kind NOT IN ('started', 'answered', 'acted') AND REPLACE(facts, '"actor":"', '') != facts"""
    firings = """kind = 'ruled' AND LENGTH(REPLACE(facts, '"rules":[]', '')) - LENGTH(facts) = 0"""
    op.execute(f"CREATE INDEX events_of_people ON events (run, seq) WHERE {acts}")
    op.execute(f"CREATE INDEX events_of_rules ON events (run, seq) WHERE {firings}")
