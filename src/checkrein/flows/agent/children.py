"""Child runs. A child is a run of its own, inside its parent's limits and under its rules."""

from collections.abc import Awaitable, Callable
from functools import partial

from checkrein.config.tools import ToolError
from checkrein.core.contracts import format_problems
from checkrein.core.events import ChildUsage, Started
from checkrein.core.money import counts_of, to_usd
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE, Stop
from checkrein.flows.agent import limits
from checkrein.flows.agent.agent import Agent
from checkrein.flows.agent.events import AgentStarted, ChildResult
from checkrein.flows.agent.facts import sent_in
from checkrein.flows.agent.transcript import Transcript
from checkrein.flows.results import result_of
from checkrein.journal import queries
from checkrein.kernel.advance import advance, turn
from checkrein.kernel.run import Run, child_id
from checkrein.policy.call_list import without_results

DEEPEST = 5
Opening = Callable[[], Awaitable[Started]]
"""Gives a child's first event."""


async def delegate(run: Run, parent: Agent, child: Agent, key: str, goal: str) -> ChildResult | Stop:
    """An agent as another's tool."""

    async def opening() -> Started:
        transcript, given = Transcript.of(run.state), run.state.started.input
        if len(run.state.lineage) >= DEEPEST:
            raise ToolError(f"agents can be nested only {DEEPEST} deep")
        if child.input and (problems := child.input.check(given)[1]):
            # A problem can quote a value, and this goes to the model.
            why = "" if sent_in(run.kernel.config, run.state) is not None else f": {format_problems(problems)}"
            raise ToolError(f"this run's input does not suit {child.name}{why}")
        return AgentStarted(
            goal=goal,
            input=given,
            within=limits.remaining(run, parent.config, transcript),
            untrusted=transcript.untrusted or child.config.untrusted_goal,
            protected=await child.snapshot(),
        )

    return result_for_parent(await run_child(run, child, key, opening), with_results=run.kernel.policy.reads_results)


async def run_child(run: Run, child: Agent, key: str, opening: Opening) -> State:
    """Start the child, or go on with it, until it ends or has to wait."""
    kernel, run_id = run.kernel, child_id(run.kernel, run.id, key)
    if await kernel.query(queries.is_on_record, run_id):
        async with turn(kernel, run_id) as below:
            below.parent = run
            await advance(below, child, run.deps)
            return below.state
    lineage = [*run.state.lineage, [run.id, run.state.name]]
    started = (await opening()).including(
        Started(parent=run.id, chat=run.state.started.chat, lineage=lineage, lease=run.lease.began if run.lease else "")
    )
    below = Run.start(kernel, child.name, child.kind, run.state.actor, started, run_id=run_id)
    below.parent = run
    # A cancel cannot reach a child that is not on record yet.
    below.with_next_commit.append(partial(queries.require_not_cancelled, run=run.id))
    with kernel.journal.locks.take(run_id):
        await advance(below, child, run.deps)
    return below.state


def result_for_parent(state: State, *, with_results: bool = False) -> ChildResult | Stop:
    """What a child's run means for its parent. While it waits, so does the parent."""
    result = result_of(state)
    if result.status in (*RESUMABLE - {"limit"}, "interrupted"):
        reason = f"{state.name}: {result.reason}"
        stop = Stop("waiting", reason, waits_for=result.approvals, waits_below=state.waits)
        return stop._replace(status="off", cause=result.cause) if result.status == "off" else stop
    if result.status == "rejected":
        # A person stopped it over an unknown outcome, and a parent that went on could have the effect repeated.
        return Stop("rejected", f"{state.name}: {result.reason}")
    return outcome_of(state, with_results=with_results)


def outcome_of(state: State, *, with_results: bool = False) -> ChildResult:
    """What a child has come to, for a parent that goes on."""
    result, done = result_of(state), Transcript.of(state)
    used = ChildUsage(
        steps=done.used.steps,
        tool_calls=done.used.tool_calls,
        counted_tokens=done.used.tokens,
        tokens=counts_of(state.tokens),
        cost_usd=None if state.cost is None else to_usd(state.cost),
    )
    calls = list(done.calls) if with_results else without_results(done.calls)
    ended = partial(ChildResult, child=state.run, used=used, untrusted=done.untrusted, calls=calls)
    if result.status == "done":
        return ended(outcome="ok", value=result.output)
    return ended(outcome="failed", problem=f"{state.name} ended as {result.status}. {result.reason}")
