"""What a team's models must answer: a rating, an opinion and a plan."""

from collections import Counter
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from typing_extensions import TypedDict

from checkrein.config import TeamConfig
from checkrein.core.contracts import Contract
from checkrein.core.schemas import closed


def _object(**properties: Any) -> Contract:
    return Contract(closed(properties))


_SENTENCES = {"type": "array", "items": {"type": "string", "maxLength": 1000}, "maxItems": 20}
RATING = _object(complexity={"type": "string", "enum": ["simple", "complex"]}, reason={"type": "string"})
OPINION = _object(
    position={"type": "string", "enum": ["support", "support_with_conditions", "oppose"]},
    summary={"type": "string", "minLength": 1, "maxLength": 4000},
    risks=_SENTENCES,
    conditions=_SENTENCES,
)


class Opinion(TypedDict):
    """A chair's answer to `OPINION`, with the chair's name. One that gave none has the position `none`."""

    chair: str
    position: str
    summary: str
    risks: list[str]
    conditions: list[str]


class PlannedTask(TypedDict):
    """One task of a plan that has passed `plan_contract`."""

    id: str
    title: str
    role: str
    instructions: str
    needs: list[str]
    gates: list[str]


class NumberedTask(PlannedTask):
    """A task with its place among all the tasks of the run, from 1."""

    number: int


class TeamPlan(TypedDict):
    """A plan that has passed `plan_contract`."""

    summary: str
    tasks: list[PlannedTask]


def plan_contract(team: TeamConfig, gates: list[str]) -> Contract:
    """It holds for the planner and for an approver's edit alike. A plan names gates, and has no place for a command."""
    GateName = Annotated[str, Field(json_schema_extra={"enum": list(gates)})]

    # A docstring on these two would become part of the schema that the model is sent.
    class Task(BaseModel):
        model_config = ConfigDict(extra="forbid")
        id: str = Field(pattern=r"^[\w-]{1,40}$")
        title: str = Field(min_length=1, max_length=200)
        role: str = Field(json_schema_extra={"enum": list(team.workers)})
        instructions: str = Field(min_length=1, max_length=20_000, description="All that the role needs to know.")
        needs: list[str] = Field(default=[], description="The ids of the tasks that must be finished first.")
        gates: list[GateName] = Field(min_length=1)

    class Plan(BaseModel):
        model_config = ConfigDict(extra="forbid")
        summary: str = Field(min_length=1, max_length=4000)
        tasks: list[Task] = Field(min_length=1, max_length=team.limits.tasks)

        @model_validator(mode="after")
        def _can_be_ordered(self) -> Self:
            ids = Counter(task.id for task in self.tasks)
            if twice := [id for id, count in ids.items() if count > 1]:
                raise ValueError(f'two tasks have the id "{twice[0]}"')
            if unknown := [need for task in self.tasks for need in task.needs if need not in ids]:
                raise ValueError(f'a task needs "{unknown[0][:40]}", which is the id of no task')
            try:
                TopologicalSorter({task.id: task.needs for task in self.tasks}).prepare()
            except CycleError as cycle:
                raise ValueError(f"these tasks need each other in a circle: {', '.join(cycle.args[1])}") from None
            return self

    return Contract(Plan)
