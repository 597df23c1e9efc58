"""Where one eval is kept: its journal, how it was started, and each trial that has ended."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, TypeAdapter, ValidationError

from checkrein.core.errors import InputError, NotFound, StoreError, hint
from checkrein.core.results import CallSummary
from checkrein.flows.project import Project
from checkrein.journal.store import Journal, new_run_id


class Plan(BaseModel):
    """How an eval was started."""

    file: Path
    repeat: int
    model: str | None
    against: str | None
    usd: Decimal | None
    digests: list[str]
    """Of the configurations that it runs."""


@dataclass(kw_only=True)
class Trial:
    """What one run of a case came to. It is enough to score the case again."""

    variant: int
    case: str
    """The case's fingerprint."""
    number: int
    run: str | None = None
    crash: str | None = None
    status: str | None = None
    reason: str = ""
    decision: str | None = None
    output: Any = None
    calls: list[CallSummary] = field(default_factory=list)
    grades: dict[str, str | None] = field(default_factory=dict)
    """What each gate or judge had against it, or None where it passed."""
    cost_usd: Decimal | None = Decimal(0)
    grading_usd: Decimal | None = Decimal(0)
    steps: int = 0
    sent_back: bool = False
    """Whether the agent said that it was done, and its own gates found otherwise."""
    stopped: bool = False
    needed_person: bool = False


_TRIAL = TypeAdapter(Trial)


@contextmanager
def _storing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"{path} cannot be used: {error.strerror}") from None
    except ValidationError:
        raise StoreError(f"{path} is damaged; run the eval afresh") from None


class EvalFolder:
    """One eval's folder, inside the project's state folder. Its name is the eval's id."""

    def __init__(self, path: Path) -> None:
        self.path, self.id = path, path.name
        self._plan, self._trials = path / "plan.json", path / "trials.jsonl"

    @classmethod
    def new(cls, project: Project) -> Self:
        """Nothing is written before `begin`."""
        return cls(project.kernel.folder / "evals" / new_run_id())

    @classmethod
    def all(cls, project: Project) -> list[Self]:
        """Newest first."""
        return [cls(plan.parent) for plan in sorted(project.kernel.folder.glob("evals/*/plan.json"), reverse=True)]

    @classmethod
    def named(cls, project: Project, id: str) -> Self:
        known = {folder.id: folder for folder in cls.all(project)}
        if (found := known.get(id.strip().lower())) is None:
            raise NotFound(f"there is no eval {id[:80]!r}; {hint(id, known)}")
        return found

    @classmethod
    def latest(cls, project: Project, file: Path) -> Self:
        for folder in cls.all(project):
            if folder.plan().file == file.resolve():
                return folder
        raise InputError(f"{file} has not been run in this project; leave out --resume and --rescore")

    def begin(self, plan: Plan) -> None:
        with _storing(self.path):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (draft := self._plan.with_suffix(".new")).write_text(plan.model_dump_json(), encoding="utf-8")
            draft.replace(self._plan)

    def plan(self) -> Plan:
        with _storing(self._plan):
            return Plan.model_validate_json(self._plan.read_bytes())

    def holds(self, run: str) -> bool:
        """Whether its journal has this run, be it a trial's, one below that, or a judge's."""
        if not (self.path / "journal.db").is_file():
            return False
        journal = Journal(self.path, None)
        with closing(journal.database):
            return bool(journal.rows(run))

    def add(self, trial: Trial) -> None:
        with _storing(self._trials), self._trials.open("ab") as file:
            # The break comes first, so that a line which a crash cut short spoils no other.
            file.write(b"\n" + _TRIAL.dump_json(trial))
            file.flush()
            os.fsync(file.fileno())

    def trials(self) -> list[Trial]:
        found = []
        with _storing(self._trials), suppress(FileNotFoundError), self._trials.open("rb") as file:
            for line in file:
                with suppress(ValidationError):
                    found.append(_TRIAL.validate_json(line))
        return found
