"""The verbs for a run that has begun: answering it, going on, ending it, taking it back and switching it off."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, Literal

from checkrein.audit import records
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, NotFound, hint
from checkrein.core.results import Result
from checkrein.core.state import ApprovalState
from checkrein.core.status import RESUMABLE, Stop
from checkrein.core.values import to_text
from checkrein.files.attachments import AttachmentSource
from checkrein.flows.guard import standing
from checkrein.flows.guard.approvals import approval_of_prompt
from checkrein.flows.guard.undo import is_hooked, undo_files
from checkrein.flows.results import refusal
from checkrein.harness.base import SWEPT_AT_ONCE, HarnessBase
from checkrein.journal.tables import ALL
from checkrein.kernel import approvals, signals, sweep, switch, user_actions
from checkrein.kernel.flow import Flow
from checkrein.kernel.run import Run
from checkrein.kernel.starts import StartOptions, ended_by_outage, reopen
from checkrein.kernel.threads import blocking


class ControlMethods(HarnessBase):
    """The part of `Harness` that acts on runs which have begun."""

    async def approve(
        self,
        approval: str,
        *,
        actor: Actor,
        edit: object = None,
        reason: str = "",
        happened: bool = False,
        version: int | None = None,
        always: bool = False,
        lasts: str | timedelta | None = None,
        resume: bool = False,
        deps: Any = None,
    ) -> Result:
        """Approve a pending approval. The run continues in this call only if `resume` is set.

        `edit` replaces the approval's `args`. `happened` says that an effect of unknown outcome did
        take place; without it, approving such an effect runs it again. With the `version` that the person saw,
        it refuses if someone has edited the `args` since.

        With `always`, a guard's approval covers the same call from now on, for 30 days or as long as `lasts` says.
        A call that the host prompted for has no approval, and is named as `RUN:NUMBER`.
        """
        edited = self._admit(edit)
        actor = self._kernel.identify(actor)
        answer = partial(
            approvals.approve, actor=actor, edit=edited, reason=to_text(reason), happened=happened, version=version
        )
        if not always:
            if lasts is not None:
                raise InputError("only a standing approval has a duration; add --always")
            return await self._answer(approval, actor, answer, resume, deps)
        duration = standing.duration(lasts)
        if edited is not None:
            raise InputError("a standing approval covers the call as it was made, so it cannot have an edit")
        if ":" in approval:
            approval = await approval_of_prompt(self._kernel, self._project.guard, approval, actor)

        def for_always(run: Run, flow: Flow, held: ApprovalState) -> None:
            answer(run, flow, held)
            standing.grant(run, actor, duration)

        return await self._answer(approval, actor, for_always, resume, deps)

    async def reject(
        self,
        approval: str,
        *,
        actor: Actor,
        reason: str = "",
        resume: bool = False,
        deps: Any = None,
        revise: bool = False,
    ) -> Result:
        """Reject a pending approval, or withdraw a standing one.

        With `revise`, a team's plan goes back to the planner with the reason.
        """
        actor = self._kernel.identify(actor)
        run, _ = await approvals.find(self._kernel, approval, actor)
        if standing.stands(run.state, self._kernel.clock.stamp()):
            run = await standing.withdraw(self._kernel, run, actor, to_text(reason))
            return await records.load_result(self._kernel, run.state)
        answer = partial(approvals.reject, actor=actor, reason=to_text(reason), revise=revise)
        return await self._answer(approval, actor, answer, resume, deps)

    async def signal(
        self,
        run: str,
        event: str,
        *,
        actor: Actor,
        data: object = None,
        key: str | None = None,
        resume: bool = False,
        deps: Any = None,
    ) -> Result:
        """Send an outside event to a run, which keeps it until a wait uses it. The same `key` counts once.

        No model is called and nothing takes effect here unless `resume` is set.
        """
        actor = self._kernel.identify(actor)
        sent, repeat = await signals.send(self._kernel, self._project.flow_of, run, event, data, actor, key)
        return replace(await self._go_on(sent, actor, resume, deps), repeat=repeat)

    async def resume(
        self,
        run: str,
        *,
        actor: Actor,
        message: str | None = None,
        deps: Any = None,
        attachments: Sequence[AttachmentSource] = (),
    ) -> Result:
        """Continue a run that was approved, interrupted, or stopped by the switch, a limit or an outage.

        With `message`, continue an agent's run that has finished or was interrupted, or follow up on a team's branch.
        """
        from checkrein.flows.agent.loop import AgentFlow
        from checkrein.flows.team.flow import TeamFlow

        if attachments and message is None:
            raise InputError("attachments go with a message; give one too")
        if message is not None:
            state = (await Run.load(self._kernel, run, actor := self._kernel.identify(actor))).state
            if not isinstance(flow := self._project.flow_of(state), AgentFlow | TeamFlow):
                raise InputError(f"run {state.run} is not an agent's or a team's, so it cannot be sent a message")
            options = StartOptions(
                actor, deps, here=self._dispatch.here, attachments=await self._attach(flow, attachments)
            )
            return await self._started(
                await flow.follow_up(self._kernel, state.run, message, options), False, deps, True
            )
        state = (await Run.load(self._kernel, run, actor := self._kernel.identify(actor))).state
        if ended_by_outage(state) and isinstance(agent := self._project.flow_of(state), AgentFlow):
            options = StartOptions(actor, deps, here=self._dispatch.here)
            return await self._started(await reopen(self._kernel, agent, state.run, options), False, deps, True)
        return await records.load_result(self._kernel, await self._dispatch.resume(run, actor, deps))

    async def cancel(self, run: str, *, actor: Actor, reason: str = "", deps: Any = None) -> Result:
        """End an unfinished run and close its approvals, or drop a suggestion."""
        cancelled = await approvals.cancel(self._kernel, run, self._kernel.identify(actor), to_text(reason))
        await self._dispatch.changed(cancelled.state)
        await sweep.drop_content(self._kernel, SWEPT_AT_ONCE)
        return await records.load_result(self._kernel, cancelled.state)

    async def undo(
        self, run: str, *, actor: Actor, to: int | None = None, force: bool = False, deps: Any = None
    ) -> Result:
        """Reverse a run's effects. It works while the flow is off.

        For a coding agent's session, it puts the files back as they were at the start, or just before the call `to`.
        If someone has edited one of them since, it changes nothing unless `force` is set.
        """
        actor = self._kernel.identify(actor)
        if is_hooked(state := (await Run.load(self._kernel, run, actor)).state):
            if isinstance(end := await undo_files(self._kernel, state.run, actor, to, force=force), Stop):
                return refusal(state, end, actor)
            return await records.load_result(self._kernel, end)
        if to is not None or force:
            raise InputError(f"run {state.run} is not a coding agent's session; undo it without --to and --force")
        outcome = await user_actions.undo(self._kernel, self._project.flow_of, run, actor, deps)
        if isinstance(outcome, user_actions.Refusal):
            return refusal(*outcome, actor)
        result = await records.load_result(self._kernel, outcome)
        return result if result.status in ("undone", "waiting") else replace(result, status="failed", output=None)

    async def login(self, origin: str, *, actor: Actor) -> Result:
        """Open a window in which a person signs in. The runs of the actor's tenant reuse that sign-in."""
        from checkrein.tools.browser.manual_login import sign_in

        return await records.load_result(
            self._kernel, (await sign_in(self._kernel, origin, self._kernel.identify(actor))).state
        )

    async def off(
        self, name: str | None = None, *, actor: Actor, all: bool = False, reason: str = "", deps: Any = None
    ) -> Result:
        """Switch off a flow, a tool or a model, in every process, from its next call."""
        return await self._flip(name, all, "off", actor, reason)

    async def on(
        self, name: str | None = None, *, actor: Actor, all: bool = False, reason: str = "", deps: Any = None
    ) -> Result:
        """Switch a flow, a tool or a model back on, or with `all` everything."""
        return await self._flip(name, all, "on", actor, reason)

    async def worker(self, *, deps: Any = None, stop: asyncio.Event | None = None) -> None:
        """Keep continuing runs that are ready, and also expire approvals, apply the retention period and send webhooks.

        Once `stop` is set it takes no more runs, and returns when those under way have ended or have to wait.
        Cancelling it interrupts them.
        """
        await self._dispatch.work(deps, stop)

    async def _answer(self, approval: str, actor: Actor, answer: approvals.Answer, resume: bool, deps: Any) -> Result:
        run = await approvals.answer(self._kernel, self._project.flow_of, approval, actor, answer)
        return await self._go_on(run, actor, resume, deps)

    async def _go_on(self, run: Run, actor: Actor, resume: bool, deps: Any) -> Result:
        if resume and (run.state.status in RESUMABLE or run.state.lineage):
            return await self.resume(run.id, actor=actor, deps=deps)
        await self._dispatch.changed(run.state)
        return await records.load_result(self._kernel, run.state)

    async def _flip(self, name: str | None, all: bool, to: Literal["off", "on"], actor: Actor, reason: str) -> Result:
        if (name is None) != all:
            raise InputError(f"name one flow, tool or model to switch {to}, or else pass --all")
        if name is not None and name not in (known := await self._kernel.read(self._project.switchable)):
            served = await self._project.agents.served_like(self._kernel, name)
            if name not in served:
                raise NotFound(f'there is no flow, tool or model named "{name}"; {hint(name, served or known)}')
        run = await switch.flip(self._kernel, name or ALL, to, self._kernel.identify(actor), to_text(reason))
        return await records.load_result(self._kernel, run.state)

    approve_sync = blocking(approve)
    reject_sync = blocking(reject)
    signal_sync = blocking(signal)
    resume_sync = blocking(resume)
    cancel_sync = blocking(cancel)
    undo_sync = blocking(undo)
    login_sync = blocking(login)
    off_sync = blocking(off)
    on_sync = blocking(on)
    worker_sync = blocking(worker)
