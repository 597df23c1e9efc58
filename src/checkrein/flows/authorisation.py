"""Decides whether a tool call may go ahead. Every call of an agent and of a guard passes `authorise_calls`."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from checkrein.core.actors import ACTOR_SCHEMA
from checkrein.core.ladder import Rung
from checkrein.core.schemas import Schema
from checkrein.core.status import Stop
from checkrein.flows.call_history import CALL_STATUSES
from checkrein.kernel.cases import Case, refusal_of, rule_async
from checkrein.kernel.run import Run
from checkrein.policy import Ruling
from checkrein.policy.static_types import IS_A_CALL

T = TypeVar("T")
_REPEAT = "The same call timed out earlier or was cut short, and may have taken effect."


class Concern(NamedTuple):
    """A rung that the ruling on a call must reach whatever the rules say, and the reason."""

    rung: Rung = "auto_approve"
    why: str = ""

    def as_a_repeat(self) -> "Concern":
        """For a call that repeats one of unknown outcome, which only a person can allow."""
        return self if self.rung == "reject" else Concern("human_review", f"{_REPEAT} {self.why}".strip())


class RuledCall(NamedTuple):
    """A call with the policy's ruling on it."""

    case: Case
    ruling: Ruling


async def authorise_calls(
    run: Run,
    cases: Iterable[Case],
    ask_a_person: Callable[[Sequence[RuledCall]], Awaitable[T]],
    *,
    watch_only: bool = False,
) -> Stop | T | None:
    """Rule on calls that happen together or not at all, and record each ruling. None lets them go ahead.

    A Stop is the rules' refusal. What the rules cannot settle alone goes to `ask_a_person`, whose answer is returned.
    No other call of the run may be ruled on meanwhile: an agent takes its calls in turn, and a guard holds its lock.
    """
    calls: list[RuledCall] = []
    for case in cases:
        beside = [total for call in calls for total in run.state.proposal(call.case.key).rulings[-1].quotas]
        calls.append(RuledCall(case, await rule_async(run, case, beside=beside)))
    if watch_only:
        return None
    unsettled = []
    for call in calls:
        proposal = run.state.proposal(call.case.key)
        # Once a person has been asked or the effect has begun, a change in the rules does not end the matter.
        if proposal.approval or proposal.intent or call.ruling.provisional:
            unsettled.append(call)
        elif refusal := refusal_of(*call):
            return refusal
        elif call.ruling.rung == "human_review":
            unsettled.append(call)
    return await ask_a_person(unsettled) if unsettled else None


def call_variables(
    tool: str, args: Schema, given: Schema, *, tools: Sequence[str] | None = None, **more_of_run: Schema
) -> dict[str, Any]:
    """The schema of each variable that rules on a tool can read. `tools` are all that the run can call, if known."""
    names = {"type": "string"} if tools is None else {"type": "string", "enum": list(tools)}
    fields = {"tool": names, "args": {}, "status": {"enum": list(CALL_STATUSES)}, "result": {}}
    call = {"type": "object", "properties": fields, IS_A_CALL: True}
    run = {"agent": {"type": "string"}, "calls": {"type": "array", "items": call}, "untrusted": {"type": "boolean"}}
    return {
        "tool": {"type": "string", "enum": [tool]},
        "args": args,
        "input": given,
        "run": {"type": "object", "properties": run | more_of_run},
        "actor": ACTOR_SCHEMA,
    }
