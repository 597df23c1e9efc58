"""The store's format, as Alembic revisions. Alembic and SQLAlchemy are slow to import, and seldom needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlalchemy import Connection

LATEST = "0002"
BLANK_SQLITE = Path(__file__).with_name("sqlite.sql")
"""What the revisions make of an empty file, one statement a line. A test holds the two equal."""


@contextmanager
def connected(dialect: str, connect: Callable[[], object]) -> Iterator["Connection"]:
    """One transaction, which fails with the driver's own errors."""
    from sqlalchemy import NullPool, create_engine
    from sqlalchemy.exc import DBAPIError

    try:
        with create_engine(dialect, creator=connect, poolclass=NullPool).begin() as connection:
            yield connection
    except DBAPIError as error:
        raise error.orig or error from None


def upgrade(connection: "Connection") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
