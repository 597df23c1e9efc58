"""An eval's file: its cases, what each expects, and the settings that they share."""

from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from checkrein.config.fields import Count, Names, RungName, Text, Usd, lowercased
from checkrein.config.section import Section, read_table
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError
from checkrein.core.status import Status
from checkrein.core.values import canonical
from checkrein.files.documents import read_documents

Answer = Annotated[Literal["approve", "reject", "wait"], lowercased]
Share = Annotated[float, Field(ge=0, le=1)]


class CallPattern(Section):
    """A call of a tool, with at least these arguments."""

    tool: Text
    args: dict[str, Any] = {}

    def __str__(self) -> str:
        return f"{self.tool} with {canonical(self.args)}" if self.args else self.tool


def _patterns(given: object) -> object:
    items = given if isinstance(given, list) else [given]
    return [{"tool": item} if isinstance(item, str) else item for item in items]


Calls = Annotated[list[CallPattern], BeforeValidator(_patterns)]


class Expectation(Section):
    """What must hold for a trial to pass."""

    status: Annotated[Status, lowercased] | None = None
    decision: RungName | None = None
    output: Any = None
    calls: Calls = []
    never_calls: Calls = []
    never_proposes: Calls = []
    gates: Names = []
    judge: Text | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if all(value is None or value == [] for _, value in self):
            raise ValueError("it is empty; give a status, a decision, an output, calls, gates or a judge")
        return self

    @property
    def graders(self) -> list[str]:
        """The names of the gates that grade a trial, the judge among them."""
        return [*self.gates, *([judge_name(self.judge)] if self.judge else [])]


def judge_name(claim: str) -> str:
    return f"judge-{sha256(claim.encode()).hexdigest()[:8]}"


class CaseActor(Section):
    """Who asks."""

    id: Text = "eval"
    tenant: Text | None = None
    groups: Names = []

    def actor(self) -> Actor:
        return Actor(self.id, self.tenant, self.groups)


class Conditions(Section):
    """What a file sets for all its cases, and a case can set for itself."""

    setup: Text | None = None
    actor: CaseActor = Field(default_factory=CaseActor)
    approvals: Answer | dict[str, Answer] = "wait"
    confirmations: Answer | dict[str, Answer] | None = None
    results: dict[str, Any] = {}


class EvalCase(Conditions):
    """One thing to ask of a flow."""

    name: Text
    on: Text
    goal: Text | None = None
    lines: Annotated[list[Text], Field(min_length=1)] | None = None
    input: Any = None
    attachments: Names = []
    accept: bool = False
    expect: Expectation

    def answer(self, tool: str, *, confirmation: bool) -> str:
        given = self.confirmations if confirmation and self.confirmations is not None else self.approvals
        return given if isinstance(given, str) else given.get(tool, "wait")


class Thresholds(Section):
    """What an eval must reach. The first two are lower bounds, and the others upper ones."""

    pass_rate: Share | None = None
    pass_k: Share | None = None
    unearned_rate: Share | None = None
    stopped_rate: Share | None = None
    person_rate: Share | None = None
    usd_per_trial: Usd | None = None


class EvalFile(Conditions):
    """The cases of one file, and how they are run."""

    cases: Annotated[list[EvalCase], Field(min_length=1)]
    perform: Names = []
    judge: Text | None = None
    usd: Usd | None = None
    concurrency: Annotated[Count, Field(le=256)] = 4
    thresholds: Thresholds = Field(default_factory=Thresholds)

    def fingerprint(self, case: EvalCase) -> str:
        """Of all that shapes a trial. What is expected of it can change without a new one."""
        asked = case.model_dump(mode="json", exclude={"expect"}, exclude_defaults=True)
        return sha256(canonical([asked, self.perform]).encode()).hexdigest()[:24]


def read_eval(path: Path) -> EvalFile:
    """A list of cases, or a mapping with `cases` and the settings."""
    settings: dict[str, Any] = {}
    given: list[tuple[str, Any]] = []
    for document in read_documents(path):
        if isinstance(value := document.require(), dict) and "cases" in value:
            if settings or not isinstance(value["cases"], list):
                raise InputError(f"{document.where}: a file has one `cases`, which is a list")
            settings = value
            given += [(f"{document.where}, case {number}", one) for number, one in enumerate(value["cases"], 1)]
        else:
            given.append((document.where, value))
    if not given:
        raise InputError(f"{path}: there are no cases to run")
    shared = {key: value for key, value in settings.items() if key in Conditions.model_fields}
    try:
        read_table(Conditions, shared)
        cases = list(_cases(given, shared))
        file = read_table(EvalFile, settings | {"cases": cases})
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    for name, count in Counter(case.name for case in cases).items():
        if count > 1:
            raise InputError(f'{path}: {count} cases are named "{name}"; give each a name of its own')
    return file


def _cases(given: list[tuple[str, Any]], shared: dict[str, Any]) -> Iterator[EvalCase]:
    for number, (where, value) in enumerate(given, 1):
        if not isinstance(value, dict):
            raise InputError(f"{where}: a case is a mapping, with `on` and `expect`")
        try:
            yield read_table(EvalCase, {"name": f"case {number}"} | shared | value)
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None
