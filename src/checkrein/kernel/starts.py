"""Starting a run, once for each request id, and resuming one."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from checkrein.config import FlowConfig
from checkrein.core.actors import CHECKREIN, Actor
from checkrein.core.attachments import StoredAttachment
from checkrein.core.errors import InputError, NotAllowed
from checkrein.core.events import Started, Undoing
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE
from checkrein.core.values import canonical, quote, to_value
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.journal.queries import RequestVersion
from checkrein.kernel.advance import advance, turn
from checkrein.kernel.approvals import cancel, lapse
from checkrein.kernel.ask import prepare
from checkrein.kernel.flow import Flow, FlowOf
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run

LONGEST_KEY = 256
OUTAGES = ("unavailable", "timeout", "quota")


@dataclass(frozen=True, slots=True)
class StartOptions:
    """Who starts a run, and how."""

    actor: Actor
    deps: Any = None
    again: bool = False
    """Whether to start afresh for an id that has been seen."""
    key: str | None = None
    """The caller's own name for this start. With the same key, they get the same run."""
    here: bool = True
    """False only records the start, and leaves the run for a worker to take up."""
    attachments: Sequence[StoredAttachment] = ()


@dataclass(frozen=True, slots=True)
class ScrubbedInput:
    """A value from outside, as plain JSON with its secrets scrubbed."""

    value: Any
    scrubbed: bool

    def whole(self, what: str) -> Any:
        """The value, for uses where one that the scrub changed would be executed."""
        if self.scrubbed:
            raise InputError(f"{what} holds a secret, which can be neither stored nor acted on; take it out")
        return self.value


def admit(kernel: Kernel, given: object, what: str) -> ScrubbedInput:
    try:
        value = to_value(given)
    except ValueError as error:
        raise InputError(f"{what} cannot be used: {kernel.secrets.scrub(str(error))}") from None
    clean = kernel.secrets.scrub(value)
    return ScrubbedInput(clean, clean != value)


def admit_text(kernel: Kernel, given: object, what: str) -> str:
    if not isinstance(given, str) or not given.strip():
        raise InputError(f"{what} must be some text")
    return str(admit(kernel, given, what).value)


async def start(
    kernel: Kernel,
    flow: Flow,
    options: StartOptions,
    entry: ScrubbedInput,
    check: Callable[[Any], Started],
    *,
    id_field: str | None = None,
    goal: str | None = None,
) -> tuple[Run, bool]:
    """Returns the run, and whether it is a repeat. `check` turns the entry into the run's first event."""
    await kernel.open()
    request_id, actor = _id_of(entry, id_field, check) if id_field else None, options.actor
    files = [attachment["id"] for attachment in options.attachments]
    given = kernel.journal.blind(canonical([entry.value, goal, *files])) if id_field or options.key is not None else ""
    while True:
        links = Started()
        claims: dict[str, tuple[int, str]] = {}
        if options.key is not None:
            if earlier := await kernel.query(queries.requests, key := _caller_key(kernel, flow, options)):
                if earlier[0].given != given:
                    raise InputError(f"the key {quote(options.key)} was used for a different request; use a new one")
                return await _repeat(kernel, flow, earlier[0].run, options)
            claims[key] = 1, given
        if id_field is None:
            started = check(entry.value)
        else:
            earlier = await kernel.query(queries.requests, key := request_key(kernel, flow.name, actor, request_id))
            # The body is sought as given before it is checked, since the contract may have changed.
            same = next((request for request in earlier if request.given == given), None)
            if same is None or options.again:
                started = check(entry.value)
                if not earlier and str(read := started.input.get(id_field, request_id)) != str(request_id):
                    # The contract respells the id, as it does a UUID in capitals.
                    key = request_key(kernel, flow.name, actor, read)
                    earlier = await kernel.query(queries.requests, key)
                checked = kernel.journal.blind(canonical([started.input, goal, *files]))
                same = next((old for old in earlier if old.checked == checked or old.given == given), None)
            if same is not None and not options.again:
                return await _repeat(kernel, flow, same.run, options)
            if earlier:
                if options.again and options.here and isinstance(flow.config, FlowConfig):
                    # A missing key must come to light before the earlier run is given up.
                    await prepare(kernel, flow.config.model, flow.config.limits)
                links = await _supersede(kernel, earlier[0].run, actor, request_id, again=options.again)
            claims[key] = len(earlier) + 1, checked
        started.including(
            Started(scrubbed=entry.scrubbed, queued=not options.here, attachments=options.attachments), links
        )
        run = Run.start(kernel, flow.name, flow.kind, actor, started)
        if claims:
            made = {key: RequestVersion(version, given, checked, run.id) for key, (version, checked) in claims.items()}
            run.with_next_commit.append(partial(queries.claim_requests, claims=made))
        # A conflict means that a duplicate claimed the id first, and the next round finds it.
        with kernel.journal.locks.take(run.id), suppress(WriteConflict):
            if options.here:
                await advance(run, flow, options.deps)
            else:
                await run.commit()
            return run, False


def checked_key(key: object) -> str:
    if not isinstance(key, str) or not (0 < len(key) <= LONGEST_KEY and key.isprintable()):
        raise InputError(f"an idempotency key is 1 to {LONGEST_KEY} printable characters")
    return key


def _caller_key(kernel: Kernel, flow: Flow, options: StartOptions) -> str:
    return kernel.journal.blind(
        canonical([flow.name, options.actor.tenant, options.actor.id, checked_key(options.key)])
    )


def request_key(kernel: Kernel, name: str, actor: Actor, request_id: object) -> str:
    return kernel.journal.blind(canonical([name, actor.tenant, str(request_id), *kernel.scope]))


def _id_of(entry: ScrubbedInput, field: str, check: Callable[[Any], object]) -> object:
    found = entry.value.get(field) if isinstance(entry.value, dict) else None
    if type(found) not in (str, int) or found == "":
        check(entry.value)
        raise InputError(f"the request needs {field} as its id: some text or a whole number")
    return found


async def _repeat(kernel: Kernel, flow: Flow, run_id: str, options: StartOptions) -> tuple[Run, bool]:
    """The recorded run. One that never came to a result is taken up where it stopped."""
    if not options.here:
        return await Run.load(kernel, run_id), True
    while True:
        async with turn(kernel, run_id) as run:
            if run.state.status in RESUMABLE - {"waiting"} and not run.state.pruned:
                run.resumed_by = options.actor
                await advance(run, flow, options.deps)
                return run, not run.claimed
            with suppress(WriteConflict):
                await lapse(run, flow)
                return run, True


async def _supersede(kernel: Kernel, run_id: str, actor: Actor, request_id: object, *, again: bool) -> Started:
    """The link from a new run to the one that had the id before it."""
    async with turn(kernel, run_id) as earlier:
        state = earlier.state
    if again:
        if state.status in RESUMABLE:
            # Left open, it could be approved as well, and the request would be acted on twice.
            with suppress(NotAllowed):  # It ended in the meantime.
                await cancel(kernel, run_id, actor, "the request was ruled on again.")
        return Started(replaces=run_id)
    if state.status == "needs_info":
        return Started(amends=run_id)
    raise InputError(
        f"the id {quote(request_id)} was used for a different request, in run {run_id}; "
        "give this one a new id, or pass --again to replace that one"
    )


async def top_of(kernel: Kernel, run_id: str, actor: Actor) -> Run:
    """A child goes on only as part of its parent, whose limits and rules it works under."""
    run = await Run.load(kernel, run_id, actor)
    return await Run.load(kernel, run.state.lineage[0][0], actor) if run.state.lineage else run


def ended_by_outage(state: State) -> bool:
    """Whether it failed only because its model could not be reached. A child's parent has moved on since."""
    cause = state.stopped.cause if state.stopped and state.status == "failed" else None
    undone = any(isinstance(event, Undoing) for event in state.events) if cause else False
    return cause in OUTAGES and not (state.pruned or state.lineage or undone)


async def reopen(kernel: Kernel, flow: Flow, run_id: str, options: StartOptions) -> Run:
    """Go on with a run that an outage ended. Only a person asks for this, and never a worker."""
    while True:
        async with turn(kernel, run_id) as run:
            if not ended_by_outage(run.state):
                return run
            run.resumed_by = options.actor
            with suppress(WriteConflict):
                if options.here:
                    run.claim()
                    await advance(run, flow, options.deps)
                else:
                    run.queue()
                    await run.commit()
                return run


async def requeue(kernel: Kernel, flow_of: FlowOf, run_id: str, actor: Actor) -> Run:
    """Resume by leaving the run for a worker. One that is running may have a worker, who must not be fenced out."""
    while True:
        run = await top_of(kernel, run_id, actor)
        if run.state.status not in RESUMABLE - {"running"}:
            return run
        if run.state.pruned:
            raise InputError(f"run {run.id} cannot go on: its content was pruned")
        flow_of(run.state)
        with suppress(WriteConflict):
            run.resumed_by = actor
            run.queue()
            await run.commit()
            return run


async def resume(kernel: Kernel, flow_of: FlowOf, run_id: str, actor: Actor, deps: Any) -> Run:
    """If another process is advancing the run, it is returned as it stands."""
    run = await top_of(kernel, run_id, actor)
    # A reader holds the lock for an instant to see whether the run is alive, so one miss proves nothing.
    for _ in range(3 if run.state.status in RESUMABLE else 0):
        with kernel.journal.locks.take(run.id) as ours:
            if ours:
                run = await Run.load(kernel, run.id)
                run.resumed_by = None if actor is CHECKREIN else actor
                await advance(run, flow_of(run.state), deps)
                break
        await asyncio.sleep(0.02)
        run = await Run.load(kernel, run.id)
    return run
