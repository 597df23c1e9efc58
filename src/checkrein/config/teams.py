"""The settings of a team, and the agent settings that follow from them for each member."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from checkrein.config.agents import AgentConfig, AgentLimits
from checkrein.config.fields import Code, Count, Duration, Name, Names, Text, Usd, listed
from checkrein.config.flows import BaseFlowConfig, SignalConfig
from checkrein.config.instructions import OR_FILE
from checkrein.config.section import Section
from checkrein.core.errors import hint

READING = ("read_file", "search_files")
CHAIRS = {
    "security": "You answer for security: what the change exposes, which input it trusts, and what it could leak.",
    "feasibility": "You answer for feasibility: whether this code can take the change, and what is unclear in it.",
    "impact": "You answer for impact: who relies on what would change, what could break, and how it is taken back.",
    "cost": "You answer for cost: the work now, the upkeep later, and whether a smaller change would do.",
}
ResultChars = Annotated[int, Field(strict=True, ge=100)]
_TEAM_WIDE_LIMITS = ("usd", "usd_per_day", "usd_per_month", "rate", "tasks", "at_once")


class TeamLimits(AgentLimits):
    """A team's limits. Money is for the whole team, and steps, calls, tokens and time are for each member's run."""

    usd: Usd = Decimal(5)
    """The most that one demand may cost, in USD. It cannot be unlimited, since the plan's approver is shown it."""
    steps: Count = 30
    """The most model calls in each member's run."""
    tasks: Annotated[Count, Field(le=100)] = 12
    """The most tasks that a plan can have."""
    at_once: Count = 4
    """How many tasks are worked on side by side."""


class TeamModels(Section):
    """A team's two models, as names from `[models]`."""

    light: str
    """The model that rates each demand as simple or complex, and does the simple ones."""
    heavy: str
    """The model for complex demands, and for tasks that the light model could not finish."""


class RoleConfig(Section):
    """A role in a team: its instructions, its tools and what it may change."""

    instructions: Annotated[Text, OR_FILE]
    """What the role is told: a text, or `file:FILE`."""
    tools: Annotated[list[Code], listed] = []
    """The role's tools, written as for an agent. `agent:NAME` is not allowed."""
    writes: Names = []
    """Globs for the files that it may change. A role with none is given no task."""
    commands: Names = []
    """The programs that it may run, in addition to the team's `commands`."""
    result_chars: ResultChars | None = None
    """Overrides the team's `result_chars` for this role."""


class MemberConfig(AgentConfig):
    """The agent settings of one chair or role, derived from those of its team."""

    role: str
    writes: Names = []
    commands: Names = []


class TeamConfig(SignalConfig, BaseFlowConfig):
    """A flow in which several agents take a demand on a git repository to a tested branch."""

    repo: Text = "."
    """A git repository, or a folder in one. `writes` and the gates' commands and globs are relative to it."""
    instructions: Annotated[str, OR_FILE] = ""
    """What every chair and role is told about the project: a text, or `file:FILE`."""
    models: TeamModels
    """The team's two models, from `[models]`. They may be the same one."""
    council: Annotated[list[Name], listed] = list(CHAIRS)
    """The advisers, called chairs, who review a complex demand before planning. A role can be one. `[]` means none."""
    chairs: dict[Name, Text] = {}
    """Advisers of your own, each with its concern, as in `{ legal = "Licences." }`. List them in `council` too."""
    planner: str
    """The role that plans. It can only read."""
    roles: dict[Name, RoleConfig]
    """The agents that plan and do the work, by name."""
    commands: Names = []
    """Programs that every role with `writes` may run, such as `git` and `tail`."""
    result_chars: ResultChars | None = None
    """How many characters of a tool's result are sent at once. By default 40,000, or fewer for a small context."""
    verify: Annotated[Names, Field(min_length=1)]
    """The gates that each task must pass, and then the merged work. At least one must be blocking."""
    mend_attempts: Annotated[int, Field(strict=True, ge=0, le=10)] = 2
    """How many times a role is asked to fix the merged work if it fails its gates."""
    setup: Text | None = None
    """A shell line that prepares each worktree, in the sandbox. What it makes is kept, if git ignores it."""
    setup_time: Duration = timedelta(minutes=10)
    """How long `setup` may take."""
    carry: Names = []
    """Globs for files of yours that git ignores and that each worktree needs, such as a generated version file."""
    untrusted_goal: bool = False
    """Whether the demand may come from an attacker. Rules then see `run.untrusted` from the start."""
    limits: TeamLimits = Field(default_factory=TeamLimits)
    """Spending limits cover the whole team. Steps, calls, tokens, time and attempts count for each member's run."""

    @property
    def model(self) -> str:
        """The one that is asked first."""
        return self.models.light

    @property
    def workers(self) -> list[str]:
        return [name for name, role in self.roles.items() if role.writes]

    def members(self, team: str) -> dict[str, MemberConfig]:
        """By the names that rules, the switch and the record know them by."""
        briefs = {name: role.instructions for name, role in self.roles.items()} | CHAIRS | self.chairs
        chairs = {name: RoleConfig(instructions=briefs[name], tools=list(READING)) for name in self.council}
        own = {name: value for name, value in self.limits if name not in _TEAM_WIDE_LIMITS and value is not None}
        return {
            f"{prefix}.{name}": MemberConfig(
                **self._settings_of(role),
                role=name,
                model=self.models.heavy,
                approvers=self.approvers,
                approval_for=self.approval_for,
                limits=AgentLimits(**own),
            )
            for prefix, roles in ((f"{team}.council", chairs), (team, self.roles))
            for name, role in roles.items()
        }

    def _settings_of(self, role: RoleConfig) -> dict[str, Any]:
        settings = dict(role) | {
            "instructions": f"{self.instructions}\n\n{role.instructions}",
            "commands": list(dict.fromkeys([*role.commands, *self.commands])) if role.writes else role.commands,
            "result_chars": role.result_chars or self.result_chars,
        }
        return {name: value for name, value in settings.items() if value is not None}

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if (planner := self.roles.get(self.planner)) is None:
            raise ValueError(f'the planner "{self.planner}" is not in roles; {hint(self.planner, self.roles)}')
        if planner.writes or planner.commands or any(tool not in (*READING, "ask_person") for tool in planner.tools):
            raise ValueError(
                f"{self.planner} plans before anybody has approved, so it can only read; "
                f"give it no writes, no commands, and no tools but ask_person, {' and '.join(READING)}"
            )
        if not self.workers:
            raise ValueError('no role can change anything; give one writes = ["src/**"] and tools = ["workspace"]')
        for name, role in self.roles.items():
            if name in ("triage", "plan", "council"):
                raise ValueError(f'"{name}" is a stage of every team; give the role another name')
            if any(str(tool).startswith("agent:") for tool in role.tools):
                raise ValueError(f"the role {name} hands work to an agent, which only a plan can do in a team")
        for name in self.council:
            if name not in (known := [*CHAIRS, *self.chairs, *self.roles]):
                raise ValueError(
                    f'the chair "{name}" has no instructions; write them under chairs, or {hint(name, known)}'
                )
        if unseated := [name for name in self.chairs if name not in self.council]:
            raise ValueError(f'the chair "{unseated[0]}" is not in council, so it would never be asked; add it there')
        if len(set(self.council)) < len(self.council):
            raise ValueError("a chair is in the council twice")
        return self
