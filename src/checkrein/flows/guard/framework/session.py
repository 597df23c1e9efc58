"""A framework's session. Unlike other outside agents, a framework names its calls, pauses, and makes them again."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from checkrein.core.actors import Actor
from checkrein.core.events import Acted, Returned
from checkrein.core.state import State
from checkrein.flows.guard.approvals import Host, Verdict
from checkrein.flows.guard.flow import CODING_TOOLS, GuardFlow, history_of, recorded_call
from checkrein.flows.guard.framework.approvals import HeldCallApproval, HeldCallStarted
from checkrein.flows.guard.framework.call_index import CallIndex, name_of
from checkrein.flows.guard.framework.provenance import Conversation, Provenance
from checkrein.flows.guard.framework.tools import ToolCall, read_arguments
from checkrein.flows.guard.session import GuardSession, UnsavedResult
from checkrein.kernel.effects import Effect
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run, run_id_of
from checkrein.kernel.standalone_approval import EditableRequest, args_asked_about
from checkrein.kernel.threads import call_blocking, is_background_loop
from checkrein.tools.tool import Tool

PAUSED = "paused"
"""The outcome of a call whose own code or sub-agent paused the framework, and which will be made again."""
_ASKED_BEFORE = "A person has been asked about this call before."


class SessionId(NamedTuple):
    """Which session a request belongs to."""

    host: str
    id: str
    actor: Actor
    source: str
    """Who chose the id: the `application`, the `framework`, or the `guard` where the framework keeps none."""

    def about(self, name: str) -> list[Any]:
        """What the approval of the call of this name is found by."""
        return [self.host, None if self.source == "guard" else self.id, self.actor.id, name]


@dataclass(slots=True)
class CallInProgress:
    """A call on its way through a session."""

    call: ToolCall
    tool: Tool
    input: dict[str, Any]
    deps: Any
    conversation: Callable[[], Conversation]
    untrusted: bool
    """Whether the user's messages may be a stranger's words."""
    effect: Effect | None = None
    """None where the framework only wants to know whether to pause."""
    record: dict[str, Any] = field(default_factory=dict)
    """The call as the journal has it, with its `args`, and whether it is `edited`, `invalid` or `may_have_run`."""
    was_held: bool = False
    progress: Any = None
    """How far its sub-agents had come when it last paused."""
    approval: HeldCallApproval | None = None


class FrameworkSession(GuardSession):
    """Looks for an earlier try at a call before it rules, since an answer or a result on record settles it."""

    keeps_results = True

    def __init__(self, kernel: Kernel, flow: GuardFlow, id: SessionId) -> None:
        super().__init__(kernel, flow, id.host, id.id, id.actor)
        self.id = id
        # A conversation that is begun again after a crash gets a new id, unless the application chooses it.
        self._scope = [id.host, id.id if id.source == "application" else None, id.actor.id]
        self.defers = not is_background_loop()
        """Whether a result that the framework is sure to follow up may share the next commit.

        Not for blocking callers, whose process can end before their loop has saved it.
        """
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        conditions = " ".join(entry.when for entry in (*kernel.config.rules, *kernel.config.allow))
        self._needs_provenance = "trusted" in conditions

    async def make(self, work: CallInProgress) -> Acted | Verdict:
        async with self._turns.setdefault(name_of(work.call), asyncio.Lock()):
            alone = self._run is not None and CallIndex.of(self._run.state).last_proposed == [work.call.id]
            end = await self._until_recorded(partial(self._go_on, work), defer=self.defers and alone)
        if not isinstance(end, Verdict) and end.outcome != "ok":
            await self.save()
        return end

    async def _go_on(self, work: CallInProgress, run: Run, lock: AsyncExitStack) -> UnsavedResult | Acted | Verdict:
        state, tool, used = run.state, work.tool, work.approval.used if work.approval else None
        call: dict[str, Any] = {"args": work.call.written}
        key = None
        if known := CallIndex.of(state).find(work.call):
            call, began = _carried_over(recorded_call(state, known.key)), state.proposal(known.key).intent is not None
            work.record, work.progress = call, known.progress
            match known.end:
                case Acted(outcome="ok") as acted:
                    return acted
                case Returned(outcome="rejected") as returned:
                    return Verdict("rejected", returned.problem)
                case Returned(outcome="held", approval=str(id)) as returned:
                    asked = (await Run.load(self.kernel, run_id_of(id))).state
                    if refusal := await self._answer(run, returned, asked):
                        return refusal
                    work.was_held = True
                    call |= {"edited": True} if args_asked_about(asked) != call["args"] else {}
                    # It runs on the person's yes, even if the rule that asked for one no longer fires.
                    call |= {"args": args_asked_about(asked), "concern": ["human_review", _ASKED_BEFORE]}
                case Acted(outcome="paused") as acted:
                    used = used or acted.approval
                case None | Acted(outcome="timeout") if began and not tool.repeatable:
                    call["may_have_run"] = True
            if known.end or began:
                call |= {"tries": [*call.get("tries", ()), known.key], "after": len(history_of(state).entries)}
            key = None if began else known.key
        call = work.record = call | await self._describe(state, work, call["args"])
        # Most calls pass, and have no earlier attempt. Any other comes here again after a write conflict.
        hasty = work.effect is not None and work.approval is None and tool.start == "auto_approve"
        hasty = hasty and not (tool.repeatable or "tries" in call)
        started = HeldCallStarted(session=run.id, session_id=self.id.id)
        work.approval = HeldCallApproval(
            self.flow,
            call,
            self.id.about(known.name if known else call["name"]),
            started.including(EditableRequest(contract=tool.contract.schema)),
            only_looks=work.effect is None,
            too_hasty=hasty,
            used=used,
            host=Host(work.deps, preview=tool.preview),
        )
        return await self._try(
            run,
            lock,
            call=call,
            effect=work.effect,
            approval=work.approval,
            repeatable=tool.repeatable,
            timeout=tool.options.timeout,
            key=key,
            presume_first=hasty,
        )

    async def _answer(self, run: Run, held: Returned, asked: State) -> Verdict | None:
        """None for a yes."""
        if asked.status == "done":
            return None
        if approvals := asked.open_approvals:
            if (approvals[0].opened.expires or "never") > self.kernel.clock.stamp():
                return Verdict("held", held.problem, held.approval)
            reason = f"Its approval expired at {approvals[0].opened.expires}."
        else:
            reason = (asked.stopped and asked.stopped.reason) or "A person turned this call down."
        run.record(Returned(proposal=held.proposal, tool=held.tool, outcome="rejected", problem=reason))
        await run.commit()
        return Verdict("rejected", reason)

    async def _describe(self, state: State, work: CallInProgress, written: Any) -> dict[str, Any]:
        """The rest of the call as `GuardFlow.case_of` takes it."""
        secrets, tool, name = self.kernel.secrets, work.tool, work.tool.name
        call: dict[str, Any] = {"tool": name, "start": tool.start, "name": name_of(work.call)}
        call |= ({"input": work.input} if work.input else {}) | ({"confirm": True} if tool.options.confirm else {})
        if isinstance(args := read_arguments(tool, written, secrets), str):
            shown = secrets.scrub(written if isinstance(written, dict) else {"text": written})
            return call | {"args": shown, "concern": ["reject", secrets.scrub(args)], "invalid": True}
        call["args"] = args
        if name in CODING_TOOLS:
            call |= await call_blocking(partial(self._as_a_coding_tool, name, args))
        if self._needs_provenance:
            provenance, conversation = Provenance.of(state), work.conversation()
            vouched = [work.input, [] if work.untrusted else list(conversation.said)]
            call["provenance"] = {
                "untrusted": work.untrusted or provenance.is_untrusted(state, conversation),
                "trusted_args": provenance.trusted_args(state, args, vouched),
            }
        return call

    def _as_a_coding_tool(self, name: str, args: dict[str, Any]) -> dict[str, Any]:
        """Rules on these names read `command` or `path`."""
        needed = "command" if name == "shell" else "path"
        subject = args.get(needed, None if name == "shell" else args.get("file_path"))
        if not isinstance(subject, str) or "\0" in subject:
            return {"concern": ["reject", f"Rules on {name} need its {needed} as text, in an argument of that name."]}
        call = self.flow.protection(self.kernel.private).call(name, args, [] if name == "shell" else [subject])
        return call | {"args": args}


def _carried_over(call: dict[str, Any]) -> dict[str, Any]:
    """What holds from one try to the next. The rest is worked out afresh."""
    lasting = ("args", "concern", "edited", "may_have_run", "tries", "after")
    return {name: call[name] for name in lasting if name in call}
