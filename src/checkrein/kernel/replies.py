"""Only a reply that ended by itself and fits its contract is `ok`. Nothing is repaired."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from secrets import token_hex

from checkrein.core.contracts import Contract, format_problems, unreadable
from checkrein.core.events import ModelResult
from checkrein.core.prompts import Reply, split_thinking
from checkrein.core.secrets import Secrets
from checkrein.core.values import dumps, loads, quote, to_text

NO_CALL = "it tried to call a tool, but no call came through, so nothing was run; use the tool-calling interface"
_ANY_JSON = Contract({})
_CALL_TAG = re.compile(r"\s*(<tool_call>|<function[=_]|<\|python_tag\|>|\[TOOL_CALLS\])")
_HALF_A_PAIR = "it holds half of a surrogate pair, which is not text"
STOPS = {
    "cut_off": "it was cut off before its end",
    "refused": "the model refused",
    "paused": "the model paused without finishing",
    "unknown": "it ended for a reason that Checkrein does not know",
}


def judge(
    reply: Reply, contract: Contract | None, has_tools: bool, secrets: Secrets, ids_in_use: Container[str] = ()
) -> ModelResult:
    """What to record, which has a `value` or `calls` only if it is `ok`."""
    thinking, text = split_thinking(reply.text)
    result = _judge(replace(reply, text=text), contract, has_tools, secrets)
    if result.calls:
        result.content["calls"] = _with_own_ids(result.calls, ids_in_use)
    return result.including(ModelResult(outcome=result.outcome, thinking=to_text(thinking))) if thinking else result


def _judge(reply: Reply, contract: Contract | None, has_tools: bool, secrets: Secrets) -> ModelResult:
    scrubbed = False

    def admit(written: str) -> str:
        nonlocal scrubbed
        storable = to_text(written)
        if (clean := secrets.scrub(storable)) != storable:
            scrubbed = True
        return str(clean)

    def admit_args(written: str) -> str:
        nonlocal scrubbed
        args = admit(written.strip() or "{}")
        if secrets.active and "\\" in args:
            # JSON can escape any letter, so a secret may show only once it is parsed.
            with suppress(ValueError):
                if (clean := secrets.scrub(parsed := loads(args))) != parsed:
                    scrubbed, args = True, dumps(clean)
        return args

    text, opaque = admit(reply.text), reply.opaque
    if reply.stop != "finished":
        why = STOPS.get(reply.stop, NO_CALL)
        if reply.stop == "unknown":
            why += f" ({quote(admit(reply.reason))})" if reply.reason else " (none was given)"
        return ModelResult(outcome=reply.stop, scrubbed=scrubbed, text=text, problem=why, opaque=opaque)
    # Text can do with a replacement character, but what may be acted on is never repaired.
    binding = "".join(call.args for call in reply.calls) if reply.calls or not contract else reply.text
    if to_text(binding) != binding:
        return ModelResult(outcome="invalid", scrubbed=scrubbed, text=text, problem=_HALF_A_PAIR)
    if reply.calls:
        calls = [[admit(call.id), admit(call.tool), admit_args(call.args)] for call in reply.calls]
        problem = next(filter(None, (_unparsed(tool, args) for _, tool, args in calls)), None)
        if problem or not has_tools:
            problem = problem or "it called a tool, and there is none"
            return ModelResult(outcome="invalid", scrubbed=scrubbed, text=text, problem=problem)
        return ModelResult(outcome="ok", scrubbed=scrubbed, calls=calls, text=text or None, opaque=opaque)
    if has_tools and not (contract and "name" in contract.fields) and _is_a_call(text):
        return ModelResult(outcome="invalid", scrubbed=scrubbed, text=text, problem=NO_CALL)
    if contract is None:
        if not text.strip():
            return ModelResult(outcome="invalid", scrubbed=scrubbed, text="", problem="it is empty")
        return ModelResult(outcome="ok", scrubbed=scrubbed, value=text, opaque=opaque)
    value, problems = contract.read(text)
    if not problems:
        return ModelResult(outcome="ok", scrubbed=scrubbed, value=value, opaque=opaque if has_tools else None)
    broke = sorted({problem.clause for problem in problems} - {""})
    return ModelResult(outcome="invalid", scrubbed=scrubbed, broke=broke, text=text, problem=format_problems(problems))


def _is_a_call(text: str) -> bool:
    """Whether the text is only a tool call, as a model writes one that its server fails to recognise."""
    if _CALL_TAG.match(text):
        return True
    value = _ANY_JSON.read(text)[0] if text.lstrip().startswith(("{", "[", "```", "~~~")) else None
    call = value[0] if isinstance(value, list) and value else value
    call = call.get("function", call) if isinstance(call, dict) else None
    keys = call.keys() - {"type", "id"} if isinstance(call, dict) else set()
    return keys in ({"name", "arguments"}, {"name", "parameters"})


def _with_own_ids(calls: Sequence[Sequence[str]], in_use: Container[str]) -> list[list[str]]:
    """Some servers give every call the same id, or none. A strict one then refuses the history."""
    named: dict[str, list[str]] = {}
    for id, tool, args in calls:
        own = id if id.strip() and id not in in_use and id not in named else f"call_{token_hex(8)}"
        named[own] = [own, tool, args]
    return list(named.values())


def _unparsed(tool: str, args: str) -> str | None:
    """A reply with one broken call may have been cut off anywhere, so none of its calls runs."""
    try:
        loads(args)
    except ValueError as error:
        return f"no call was run, as the argument object of {tool[:80]} {unreadable(args, error)}"
    return None
