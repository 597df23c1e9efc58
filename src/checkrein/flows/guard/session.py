"""One session of an outside agent: each call is ruled on and recorded before it is let through."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any
from uuid import uuid4

from checkrein.config.tools import Context
from checkrein.core.actors import Actor
from checkrein.core.errors import StoreError
from checkrein.core.events import Acted, Answered, QuotaChange, Returned
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.flows.authorisation import Concern, authorise_calls
from checkrein.flows.guard.approvals import NO_HOST, CallApproval, Host, Verdict
from checkrein.flows.guard.attempts import Attempts
from checkrein.flows.guard.changes import snapshots_of, take
from checkrein.flows.guard.events import Prompted, SessionStarted
from checkrein.flows.guard.flow import GUARD, GuardFlow, earlier_calls, history_of, recorded_call
from checkrein.flows.guard.self_protection import SelfProtection
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.journal.queries import RequestVersion
from checkrein.journal.transaction import Transaction
from checkrein.kernel import quotas
from checkrein.kernel.cases import Case
from checkrein.kernel.effects import Basis, Effect, act
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.starts import request_key
from checkrein.kernel.switch import SwitchedOff, require_on
from checkrein.kernel.threads import call_blocking
from checkrein.policy.call_list import RESULT

MOST_AT_ONCE = 20
"""How many calls back the first report of a call is sought."""
DEFER_SECONDS = 0.05
"""A deferred result shares the next call's write to disk, or else has its own after this long."""


@dataclass(slots=True, eq=False)
class UnsavedResult:
    """A result that may not be on disk yet, and the copy of the run in which it is recorded."""

    run: Run
    event: Acted | Answered
    with_it: Callable[[Transaction], None] | None = None
    """A write that belongs in the same commit."""

    def move_to(self, run: Run) -> None:
        """It has happened, so it must not be lost with a copy of the run that was dropped."""
        self.run, event, state = run, self.event, run.state
        if isinstance(event, Acted):
            on_record: Acted | Answered | None = state.proposal(event.proposal).result
        else:
            on_record = next(iter(state.answers.get(state.asked[event.call].step, ())), None)
        self.event = on_record or run.record(event.copy())
        if self.with_it and not on_record:
            run.with_next_commit.append(self.with_it)


class GuardSession:
    """The run of one session. Keep it while the session lasts, and a call costs the same however many came before.

    Its calls may overlap, on one event loop. Its lock is held from a call's ruling until that is on record.
    """

    keeps_results = False
    """Whether the values of results stay in memory once they are written."""

    def __init__(
        self,
        kernel: Kernel,
        flow: GuardFlow,
        host: str,
        id: str | None,
        actor: Actor,
        protection: SelfProtection | None = None,
    ) -> None:
        """With no `id`, it is a new session. With `protection`, it starts with a snapshot of the protected files."""
        self.kernel, self.flow, self.actor = kernel, flow, actor
        self._host, self.protection, self._scope = host, protection, [host, id, actor.id]
        self._id = [host, uuid4().hex if id is None else id, actor.id, *filter(None, [flow.repository])]
        self.snapshots = snapshots_of(kernel, flow.repository) if protection and flow.config.snapshots else None
        self._lock = asyncio.Lock()
        self._run: Run | None = None
        self._under_way: set[tuple[str, str]] = set()
        self._unsaved: list[UnsavedResult] = []
        self._saving: asyncio.Task[None] | None = None
        self._save_at = 0.0
        """When the oldest unsaved result is due, by the loop's clock."""

    @asynccontextmanager
    async def locked(self, *, reload: bool = False) -> AsyncIterator[Run]:
        """The run, for one caller at a time. After an error, such as a write conflict, it is read afresh."""
        async with self._lock:
            if reload or self._run is None:
                self._run = await self._load()
            run = self._run
            for result in self._unsaved:
                if result.run is not run and result.run.id == run.id:
                    result.move_to(run)
            try:
                yield run
            except BaseException:
                self._run = None
                raise

    async def _load(self) -> Run:
        kernel = self.kernel
        await kernel.open()
        earlier = await kernel.query(queries.requests, key := request_key(kernel, GUARD, self.actor, self._id))
        if not earlier or (run := await Run.load(kernel, earlier[0].run)).state.pruned:
            started = partial(SessionStarted, host=self._host, input={"host": self._host})
            if self.protection:
                snapshot = await call_blocking(self.protection.snapshot)
                started = partial(started, protected=snapshot, watch_only=self.flow.config.watch_only)
            first = started(repository=self.flow.repository) if self.flow.repository else started()
            if self.snapshots:
                first.including(await call_blocking(partial(take, self.snapshots)))
            run = Run.start(kernel, GUARD, GUARD, self.actor, first)
            claim = RequestVersion(len(earlier) + 1, "", "", run.id)
            run.with_next_commit.append(partial(queries.claim_requests, claims={key: claim}))
        # No process advances it, so there is none to fence out but by the sequence of its events.
        run.live = run.claimed = True
        return run

    async def begin(self) -> None:
        """Put the session on record before its first call, unless it is there already."""
        with suppress(WriteConflict):
            async with self.locked() as run:
                if not run.head.seq:
                    self.flow.reopen(run)
                    await run.commit()

    async def judge(
        self, call: dict[str, Any], *parts: dict[str, Any], can_ask: bool = False, host: Host = NO_HOST
    ) -> Verdict:
        """For a call that the host will make itself. `call` is as `GuardFlow.case_of` takes it, and not scrubbed.

        `parts` are more calls that happen with it or not at all, as in a patch that makes one file and edits another.
        """
        clean = self.kernel.secrets.scrub(written := [call, *parts])
        approval = CallApproval(self.flow, clean[0], host_can_ask=can_ask, host=host)
        while True:
            with suppress(WriteConflict):
                async with self.locked() as run:
                    if "heard" in call and _has_just_passed(run.state, clean[0]):
                        return Verdict("passed")
                    cases, verdict = await self._authorise(run, clean, written, approval)
                    verdict = await _record_verdict(run, cases, verdict)
                    return verdict._replace(reason=self.kernel.secrets.scrub(verdict.reason))

    async def perform(
        self,
        call: dict[str, Any],
        effect: Effect,
        *,
        repeatable: bool = True,
        timeout: timedelta | None = None,
        used_approval: str | None = None,
        defer: bool = False,
        host: Host = NO_HOST,
    ) -> Acted | Verdict:
        """For a call that the harness makes on the agent's behalf. Returns the record of its result.

        `used_approval` is that of an earlier round of the same call, and holds for this one. With `defer`, the result
        is returned just before it is written, so call `save` when the session ends.
        """
        approval = CallApproval(self.flow, call, used=used_approval, host=host)
        attempt = partial(
            self._try, call=call, effect=effect, approval=approval, repeatable=repeatable, timeout=timeout
        )
        return await self._until_recorded(attempt, defer=defer)

    async def _until_recorded(
        self, attempt: Callable[[Run, AsyncExitStack], Awaitable[UnsavedResult | Acted | Verdict]], *, defer: bool
    ) -> Acted | Verdict:
        """`attempt` gets the run and the lock on it. A write conflict comes before the effect, if at all."""
        while True:
            with suppress(WriteConflict):
                async with AsyncExitStack() as lock:
                    end = await attempt(await lock.enter_async_context(self.locked()), lock)
                break
        if not isinstance(end, UnsavedResult):
            return end
        acted = end.event.copy().view(Acted)
        await self.keep(end, defer=defer)
        return acted

    async def keep(self, result: UnsavedResult, *, defer: bool) -> None:
        self._drop_saved()
        if not self._unsaved:
            self._save_at = asyncio.get_running_loop().time() + DEFER_SECONDS
        self._unsaved.append(result)
        try:
            if not defer:
                await self.save()
        finally:
            if self._unsaved and self._saving is None:
                self._saving = asyncio.create_task(self._save_soon())

    async def _try(
        self,
        run: Run,
        lock: AsyncExitStack,
        *,
        call: dict[str, Any],
        effect: Effect | None,
        approval: CallApproval,
        repeatable: bool,
        timeout: timedelta | None,
        key: str | None = None,
        presume_first: bool = False,
    ) -> UnsavedResult | Verdict:
        """With no `effect`, a call that passes stays pending. With `key`, one that has not begun is ruled on again."""
        attempts = None
        if not repeatable:
            attempts = await Attempts.find(run, self._scope, call, self._under_way, presume_none=presume_first)
        if attempts and attempts.unknown_outcome:
            # Another process may have recorded the outcome since, and then no person is needed.
            if run.head.seq and (await Run.load(self.kernel, run.id)).head != run.head:
                raise WriteConflict
            call = call | {"concern": list(Concern().as_a_repeat())}
        approval.repeats = attempts.latest if attempts and attempts.unknown_outcome else []
        (case,), verdict = await self._authorise(run, [call], [call], approval, key)
        if verdict.outcome == "passed":
            if effect is None:
                return verdict

            async def without_the_lock(context: Context) -> Any:
                await lock.aclose()
                return await effect(context)

            if attempts:
                attempts.begin(run, case.key)
            basis = Basis(basis="approval", approval=verdict.approval) if verdict.approval else None
            self._under_way.add(this := (run.id, case.key))
            try:
                acted = await act(run, case, without_the_lock, timeout=timeout, details=basis)
            finally:
                self._under_way.discard(this)
            if not isinstance(acted, Stop):
                result = UnsavedResult(run, acted, partial(attempts.end, acted.outcome) if attempts else None)
                run.with_next_commit += filter(None, [result.with_it])
                return result
            verdict = Verdict("rejected", acted.reason)
            if attempts:
                run.with_next_commit.append(partial(attempts.end, verdict.outcome))
        run.record(_returned(case, verdict))
        await run.commit()
        return verdict

    async def _authorise(
        self,
        run: Run,
        calls: Sequence[dict[str, Any]],
        written: Sequence[dict[str, Any]],
        approval: CallApproval,
        key: str | None = None,
    ) -> tuple[list[Case], Verdict]:
        """`written` has the calls before the scrub. That is what the host would run, and so what the rules must see."""
        self.flow.reopen(run)
        run.deps, run.host_loop = approval.host.deps, approval.host.loop
        cases, actor, given = [], self.actor.for_rules(), run.state.started.input

        def each_case() -> Iterator[Case]:
            """One at a time, so that the ruling on a part sees the parts before it."""
            for call, real in zip(calls, written, strict=True):
                own = key or str(len(history_of(run.state).entries) + 1)
                earlier = earlier_calls(run.state, own, call)
                case = self.flow.case_of(own, real, actor, given, earlier)
                if real != call:
                    case = replace(self.flow.case_of(case.key, call, actor, given, earlier), values=case.values)
                cases.append(case)
                yield case

        ask = partial(approval.ask, run)
        answer = await authorise_calls(run, each_case(), ask, watch_only=self.flow.config.watch_only)
        return cases, Verdict("rejected", answer.reason) if isinstance(answer, Stop) else answer or Verdict("passed")

    async def save(self) -> None:
        """Write the results that are still in memory."""
        while self._unsaved:
            with suppress(WriteConflict):
                async with self.locked() as run:
                    results = list(self._unsaved)
                    # A run that is not on record replaces one that was pruned, and that can take no result.
                    if run.head.seq and any(result.event.seq > run.head.seq for result in results):
                        await run.commit()
                    self._drop(run, results)

    def _drop_saved(self) -> None:
        """Those that have shared another commit."""
        if run := self._run:
            self._drop(run, [one for one in self._unsaved if one.run is run and one.event.seq <= run.head.seq])

    def _drop(self, run: Run, results: Sequence[UnsavedResult]) -> None:
        """It lets go of their values too, since a session can last for days."""
        self._unsaved = [one for one in self._unsaved if one not in results]
        for result in () if self.keeps_results or self.kernel.policy.reads_results else results:
            if isinstance(acted := result.event.without("value"), Acted):
                history_of(run.state).by_key.get(acted.proposal, {}).pop(RESULT, None)

    async def _save_soon(self) -> None:
        """It also saves when it is cancelled, as it is when its event loop ends."""
        try:
            while (left := self._save_at - asyncio.get_running_loop().time()) > 0:
                await asyncio.sleep(left)
        finally:
            try:
                # The results stay in memory, and the next call meets the same fault before it runs.
                with suppress(StoreError):
                    await self.save()
            finally:
                self._saving = None


async def _record_verdict(run: Run, cases: Sequence[Case], verdict: Verdict) -> Verdict:
    """Returns the verdict that is on record, which is a rejection if one of the tools is off."""
    try:
        async with run.transaction() as tx:
            require_on(tx, run, *(case.tool for case in cases))
            tx.then += (returned := [_returned(case, verdict) for case in cases])
            if verdict.outcome == "passed":
                # The host makes the call and never says how it went, so the amounts stay.
                for event, reserved in zip(returned, quotas.reserve(tx, run, *(c.key for c in cases)), strict=True):
                    event.including(QuotaChange(reserved=reserved))
    except SwitchedOff as off:
        verdict = Verdict("rejected", off.stop.reason)
        async with run.transaction() as tx:
            tx.then += (_returned(case, verdict) for case in cases)
    return verdict


def _returned(case: Case, verdict: Verdict) -> Returned:
    returned = partial(Returned, proposal=case.key, tool=case.tool, outcome=verdict.outcome, approval=verdict.approval)
    event = returned(problem=verdict.reason) if verdict.reason else returned()
    return event.including(Prompted(scope=verdict.scope)) if verdict.scope else event


def _has_just_passed(state: State, call: dict[str, Any]) -> bool:
    """Whether this is a second report of one call, which must not need a second approval.

    If the agent makes the call again, the event that reported it first reports it again, and that is ruled on.
    """
    for key, entry in islice(reversed(history_of(state).by_key.items()), MOST_AT_ONCE):
        earlier = recorded_call(state, key)
        if _identity(earlier) == _identity(call):
            return bool(earlier["heard"] != call["heard"] and entry["status"] == "done")
    return False


def _identity(call: dict[str, Any]) -> list[Any]:
    """What all reports of one call share. Each hook event gives other details."""
    what = {"shell": call["args"].get("command"), "read_file": call.get("paths")}.get(call["tool"], call["args"])
    return [call["tool"], what, call.get("heard", {}).get("turn")]
