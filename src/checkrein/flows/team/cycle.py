"""One demand on its way through a team. Each step is an effect, so what is on record is never done again."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from checkrein.config import TeamConfig
from checkrein.config.tools import Context
from checkrein.core.errors import CheckreinError, ConfigError
from checkrein.core.events import Event
from checkrein.core.status import Stop
from checkrein.flows.agent import children
from checkrein.flows.results import result_of
from checkrein.flows.team import team_progress
from checkrein.flows.team.member import Member
from checkrein.flows.team.repo import Repo
from checkrein.journal.database import WriteConflict
from checkrein.kernel.cases import UNRULED, Case
from checkrein.kernel.effects import HarnessFault, RawResult, act
from checkrein.kernel.run import Run

READING_ROOM = "base"
"""The worktree that the chairs and the planner share."""
_HANDED_DOWN = ("input", "repo", "prefix", "gates")
_FIRST_TO_MEND = ("rejected", "off", "limit", "waiting")


class Cycle:
    def __init__(self, run: Run, config: TeamConfig, members: Mapping[str, Member]) -> None:
        self.run, self.config, self.members = run, config, members
        self.terms = run.state.started.content
        self.repo = Repo(run.kernel, run.id, self.terms["repo"], self.terms["prefix"])

    @property
    def tiers(self) -> list[str]:
        """The models to try, in order."""
        models = self.config.models
        return list(
            team_progress.TIERS[team_progress.complexity(self.run.state) == "complex" or models.light == models.heavy :]
        )

    async def step(self, key: str, tool: str, do: Callable[[], Awaitable[RawResult | Stop]]) -> Event | Stop:
        async def effect(_: Context) -> RawResult | Stop:
            try:
                return await do()
            except (CheckreinError, WriteConflict) as error:
                raise HarnessFault(error) from None

        facts = {"basis": "approval"} if self.run.state.approvals else None
        acted = await act(self.run, Case(key, tool, UNRULED, {}, "", repeatable=True), effect, facts=facts)
        if self.run.live:
            self.run.commit()
        return acted

    def member(self, name: str) -> Member:
        if (member := self.members.get(f"{self.run.state.name}.{name}")) is None:
            raise ConfigError(f"run {self.run.id} needs {name}, who is no longer in the team; put that back, or cancel")
        return member

    async def consult(self, key: str, name: str, tier: str, goal: str) -> Event | Stop:
        """A chair or the planner, who only read."""

        async def do() -> RawResult | Stop:
            return await self.employ(key, name, tier, goal, READING_ROOM, self.terms["base"])

        return await self.step(key, f"{self.run.state.name}.{name}", do)

    async def employ(
        self, key: str, name: str, tier: str, goal: str, worktree: str, base: str, task: str = "", **terms: Any
    ) -> RawResult | Stop:
        """Start a member's run in a worktree at `base`, or go on with it."""
        member, model, state = self.member(name), getattr(self.config.models, tier), self.run.state

        async def opening() -> tuple[dict[str, Any], dict[str, Any]]:
            await self.repo.check_out(worktree, base, afresh=worktree != READING_ROOM)
            facts = {"role": member.config.role, "model": model} | ({"task": task} if task else {})
            facts |= {"untrusted": True} if any(event.facts.get("untrusted") for event in state.events) else {}
            place = {"worktree": worktree, "base": base, **{name: self.terms[name] for name in _HANDED_DOWN}}
            content = {"goal": goal, "verify": [], **place, **terms}
            return facts, member.at_work(self.run.id, content, model).opening(goal, content["input"]) | content

        ended = await children.carry(self.run, member, key, opening)
        if (result := result_of(ended)).status == "limit" and result.cause == "usd":
            # A better model would not mend this, and the run goes on if the cap is raised.
            return Stop("limit", result.reason, cause="usd")
        if result.status in ("expired", "cancelled"):
            return Stop(result.status, f"{member.name}: {result.reason}")
        if isinstance(told := children.report(ended), Stop):
            return told
        content = {name: value for name, value in told.content.items() if name != "calls"}
        return RawResult(
            told.outcome, told.facts | {"status": ended.status, "model": ended.started.facts["model"]}, content
        )


def first_of(outcomes: Iterable[object]) -> Stop | None:
    """Of what stopped steps that ran side by side, the one to tell. It names all that waits for a person."""
    stops = [one for one in outcomes if isinstance(one, Stop)]
    if not stops:
        return None
    waits = list(dict.fromkeys(approval for stop in stops for approval in stop.waits_for or ()))
    below = [wait for stop in stops for wait in stop.waits_below or ()]
    ranked = (stop for status in _FIRST_TO_MEND for stop in stops if stop.status == status)
    return next(ranked, stops[0])._replace(waits_for=waits or None, waits_below=below or None)
