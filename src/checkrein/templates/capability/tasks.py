"""A stand-in for your application. It keeps each task's pieces in pieces.json."""

import json
from pathlib import Path

from pydantic import BaseModel, Field

from checkrein import Conflict

STORE = Path(__file__).with_name("pieces.json")


class Task(BaseModel):
    id: int
    title: str
    minutes: int
    notes: str = ""


class Piece(BaseModel):
    title: str = Field(min_length=1, max_length=79)
    minutes: int = Field(ge=15, le=90)


class Pieces(BaseModel):
    pieces: list[Piece] = Field(min_length=2, max_length=4)


def _read() -> dict[str, object]:
    return json.loads(STORE.read_text()) if STORE.exists() else {}


def replace(task: Task, answer: Pieces) -> object:
    """What this returns is kept, and given to `restore`."""
    if str(task.id) in (stored := _read()):
        raise Conflict("the task was already split")
    STORE.write_text(json.dumps(stored | {str(task.id): answer.model_dump()}, indent=2))
    return answer.model_dump()


def restore(task: Task, kept: object) -> None:
    if (stored := _read()).pop(str(task.id), None) != kept:
        raise Conflict("the pieces were changed since")
    STORE.write_text(json.dumps(stored, indent=2))
