"""What an undo of an agent's run has to reverse, newest first, its children's effects among them."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from checkrein.core.events import EffectResult
from checkrein.core.state import State
from checkrein.flows.agent.agent import Agent
from checkrein.flows.agent.transcript import Transcript
from checkrein.journal import queries
from checkrein.kernel.flow import Reversal
from checkrein.kernel.run import Run, child_id
from checkrein.tools.tool import Tool

_CHILDREN = "children"
"""The key in `State.derived` for the child runs, by the call that started each."""


async def load_children(run: Run) -> None:
    """With their own children, for `reversals_of`."""
    children, kernel = {}, run.kernel
    for key, proposal in list(run.state.proposals.items()):
        succeeded_alone = (result := proposal.result) and result.outcome == "ok" and not result.child
        if not proposal.intent or succeeded_alone:
            continue
        if await kernel.query(queries.is_on_record, id := child_id(kernel, run.id, key)):
            await load_children(child := await Run.load(kernel, id))
            children[key] = child.state
    run.state.derived[_CHILDREN] = children


def reversals_of(agent: Agent, state: State) -> list[Reversal]:
    """A call of unknown outcome is listed too, as one that cannot be reversed."""
    if state.pruned:
        return []
    transcript, found = Transcript.of(state), []
    begun = [(intent, item) for item in transcript.items.values() if (intent := state.proposal(item.key).intent)]
    for _, item in sorted(begun, key=lambda pair: -pair[0].seq):
        tool, end = agent.tool(transcript, item.call.tool), item.end or EffectResult(outcome="timeout")
        if tool and tool.agent and (child := state.derived[_CHILDREN].get(item.key)):
            inner = reversals_of(agent.registry.flows[tool.agent], child)
            found += [replace(reversal, key=f"{item.key}/{reversal.key}") for reversal in inner]
        elif item.entry and end.outcome in ("ok", "confirmed", "timeout") and not (tool and tool.options.read_only):
            reversal = _reversal(item.key, item.call.tool, item.entry["args"], tool, end)
            found.append(replace(reversal, reserved=state.proposal(item.key).reserved))
    return found


def _reversal(key: str, name: str, args: dict[str, Any], tool: Tool | None, end: EffectResult) -> Reversal:
    if tool is None or tool.undo is None:
        return Reversal(key, name, args, None)
    if end.outcome == "timeout":
        return Reversal(key, name, args, None, lacks="outcome")
    # A result that was lost, scrubbed or respelt is never handed to an undo.
    if tool.undo_needs_result and (end.scrubbed or end.altered or not end.has_value):
        return Reversal(key, name, args, None, lacks="result")
    return Reversal(key, name, args, partial(_undo, tool.undo, args, end.value), tool.undo_is_repeatable)


async def _undo(undo: Any, args: dict[str, Any], result: Any, context: Any) -> Any:
    return await undo(context, deepcopy(args), deepcopy(result))
