"""Plays one case against its flow, taking the part of the people in it."""

import asyncio
import inspect
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from checkrein.core.actors import Actor
from checkrein.core.results import Result
from checkrein.evals.cases import EvalCase
from checkrein.flows.project import Project
from checkrein.harness import harness_of
from checkrein.harness.chat import Chat

REASON = "The case says no."
MOST_ANSWERS = 1000
"""To one goal or line. A rule on the time or on live state could otherwise ask for ever."""
_ENDS_A_CHAT = ("failed", "limit", "stuck", "refused", "unverified", "off", "cancelled", "expired")


@asynccontextmanager
async def fresh_deps(project: Project, setup: str | None) -> AsyncIterator[Any]:
    """What the set-up function returns or, if it cleans up afterwards, yields."""
    function = project.sources.function(setup) if setup else lambda: None
    if inspect.isasyncgenfunction(function):
        async with asynccontextmanager(function)() as deps:
            yield deps
    elif inspect.isgeneratorfunction(function):
        manager = contextmanager(function)()
        deps = await asyncio.to_thread(manager.__enter__)
        try:
            yield deps
        finally:
            await asyncio.to_thread(manager.__exit__, None, None, None)
    else:
        made = await asyncio.to_thread(function)
        yield await made if inspect.isawaitable(made) else made


class Player:
    """The requester and the approvers of one trial."""

    def __init__(self, project: Project, case: EvalCase, deps: Any) -> None:
        self._harness, self._case, self._deps = harness_of(project), case, deps
        self._config, self._actor = project.kernel.config, case.actor.actor()
        self._approver = Actor(f"approver of {self._actor.id}"[:256], self._actor.tenant, list(self._config.groups))
        self.run: str | None = None
        """The run's id, once it is known."""

    async def play(self) -> Result:
        """The last result. A chat ends early at a reply that did not come off."""
        harness, case = self._harness, self._case
        asker: dict[str, Any] = {"actor": self._actor, "deps": self._deps}
        files = [self._config.root / name for name in case.attachments]
        result: Result
        if case.lines:
            chat = harness.chat(case.on, input=case.input, **asker)
            for line in case.lines:
                result, files = await self._answer_all(await chat.send(line, attachments=files), chat), []
                if result.status in _ENDS_A_CHAT:
                    break
            return result
        if case.goal:
            result = await harness.run(case.on, case.goal, input=case.input, attachments=files, **asker)
        elif case.on in self._config.decisions:
            result = await harness.decide(case.on, case.input, attachments=files, **asker)
        else:
            result = suggestion = await harness.suggest(case.on, case.input, attachments=files, **asker)
            if case.accept and suggestion.grant:
                result = await harness.accept(suggestion.grant, **asker)
        return await self._answer_all(result, None)

    async def _answer_all(self, result: Result, chat: Chat | None) -> Result:
        self.run = result.run
        for _ in range(MOST_ANSWERS):
            for id in (await self._harness.result(result.run)).approvals:
                if answered := await self._answer(id, chat):
                    result = answered
                    break
            else:
                break
        return result

    async def _answer(self, id: str, chat: Chat | None) -> Result | None:
        """None if the case leaves it waiting. Nobody can say what became of an effect of unknown outcome."""
        approval = await self._harness.approval(id)
        answer = self._case.answer(approval.tool, confirmation=approval.confirm)
        if answer == "wait" or approval.unknown_outcome:
            return None
        if chat and approval.confirm:
            return await (chat.confirm(id) if answer == "approve" else chat.decline(id, reason=REASON))
        person = self._actor if approval.confirm else self._approver
        if answer == "approve":
            return await self._harness.approve(id, actor=person, resume=True, deps=self._deps)
        return await self._harness.reject(id, actor=person, reason=REASON, resume=True, deps=self._deps)
