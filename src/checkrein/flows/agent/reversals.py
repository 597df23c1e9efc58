"""What an undo of an agent's run has to reverse, newest first, its children's effects among them."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from checkrein.core.events import EffectResult
from checkrein.core.state import State
from checkrein.flows.agent.transcript import Transcript
from checkrein.kernel.flow import Reversal
from checkrein.kernel.run import Run, child_id

if TYPE_CHECKING:
    from checkrein.flows.agent.agent import Agent


def reversals_of(agent: "Agent", state: State) -> list[Reversal]:
    """A call of unknown outcome is listed too, as one that has no undo."""
    if state.pruned:
        return []
    talk, found = Transcript.of(state), []
    begun = [(intent, item) for item in talk.items.values() if (intent := state.proposal(item.key).intent)]
    for _, item in sorted(begun, key=lambda pair: -pair[0].seq):
        tool, end = agent.tool(talk, item.call.tool), item.end or EffectResult(outcome="timeout")
        if tool and tool.agent and agent.kernel.journal.rows(child := child_id(agent.kernel, state.run, item.key)):
            inner = agent.others[tool.agent].reversals(Run.load(agent.kernel, child).state)
            found += [replace(reversal, key=f"{item.key}/{reversal.key}") for reversal in inner]
        elif item.view and end.outcome in ("ok", "confirmed", "timeout") and not (tool and tool.options.read_only):
            # A result that was lost or scrubbed is never handed to an undo.
            whole = end.has_value and not end.scrubbed
            undo = tool.undo if tool and whole else None
            effect = undo and partial(_undo, undo, item.view["args"], end.value)
            found.append(
                Reversal(item.key, item.call.tool, item.view["args"], effect, bool(tool and tool.undo_is_repeatable))
            )
    return found


async def _undo(undo: Any, args: dict[str, Any], result: Any, context: Any) -> Any:
    return await undo(context, deepcopy(args), deepcopy(result))
