"""The task list's own data, and the two functions through which a suggestion changes it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from checkrein import Conflict, Context

STUCK_AFTER = 3

# AUTOINCREMENT never gives an id out again, so an old grant or undo cannot reach a newer task.
TABLE = """CREATE TABLE IF NOT EXISTS tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT NOT NULL, minutes INTEGER NOT NULL,
    notes TEXT NOT NULL DEFAULT '', put_off INTEGER NOT NULL DEFAULT 0, place INTEGER
)"""


class NewTask(BaseModel, extra="forbid"):
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    minutes: int = Field(ge=1, le=1440)
    notes: str = Field(default="", max_length=2000)


class Task(NewTask):
    id: int
    put_off: int = 0
    place: int | None = None
    """A piece stands in the list where its task stood."""

    @property
    def stuck(self) -> bool:
        return self.put_off >= STUCK_AFTER

    @property
    def divisible(self) -> bool:
        """Two pieces take at least 30 minutes, and the rules allow one and a half times the task's."""
        return self.minutes * 1.5 >= 30


class Piece(BaseModel, extra="forbid"):
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=79)]
    minutes: int = Field(ge=15, le=240)


class Pieces(BaseModel, extra="forbid"):
    pieces: list[Piece] = Field(min_length=2, max_length=6)


class Tasks:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self.transaction() as db:
            db.execute(TABLE)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commits at the end. An exception, such as a Conflict, leaves everything as it was."""
        with closing(sqlite3.connect(self.path)) as db, db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE")
            yield db

    def all(self) -> list[Task]:
        with self.transaction() as db:
            return [Task(**row) for row in db.execute("SELECT * FROM tasks ORDER BY coalesce(place, id), id")]

    def get(self, id: int) -> Task | None:
        with self.transaction() as db:
            row = db.execute("SELECT * FROM tasks WHERE id = ?", [id]).fetchone()
        return Task(**row) if row else None

    def add(self, task: NewTask) -> Task:
        with self.transaction() as db:
            return _insert(db, task)

    def put_off(self, id: int) -> None:
        with self.transaction() as db:
            db.execute("UPDATE tasks SET put_off = put_off + 1 WHERE id = ?", [id])

    def finish(self, id: int) -> None:
        with self.transaction() as db:
            db.execute("DELETE FROM tasks WHERE id = ?", [id])


def replace(task: Task, answer: Pieces, context: Context) -> list[dict[str, object]]:
    """Checkrein keeps what this returns, and gives it to `restore`."""
    with context.deps.transaction() as db:
        if not _remove_unchanged(db, task):
            raise Conflict("the task was put off or finished after these pieces were suggested")
        return [_insert(db, piece, place=task.place or task.id).model_dump() for piece in answer.pieces]


def restore(task: Task, pieces: list[dict[str, object]], context: Context) -> None:
    with context.deps.transaction() as db:
        if not all(_remove_unchanged(db, Task.model_validate(piece)) for piece in pieces):
            raise Conflict("one of the pieces has since been put off, finished or split")
        _insert(db, task)


def _insert(db: sqlite3.Connection, task: NewTask | Piece, place: int | None = None) -> Task:
    values = {"id": None, "notes": "", "put_off": 0, "place": place} | task.model_dump()
    query = "INSERT INTO tasks VALUES (:id, :title, :minutes, :notes, :put_off, :place)"
    return Task(**values | {"id": db.execute(query, values).lastrowid})


def _remove_unchanged(db: sqlite3.Connection, task: Task) -> bool:
    query = "DELETE FROM tasks WHERE (id, title, minutes, notes, put_off) = (:id, :title, :minutes, :notes, :put_off)"
    return db.execute(query, task.model_dump()).rowcount == 1
