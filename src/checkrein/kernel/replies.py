"""Only a reply that ended by itself and fits its contract is `ok`. Nothing is repaired."""

import re
from contextlib import suppress
from typing import Any

from checkrein.core.contracts import Contract, format_problems, unreadable
from checkrein.core.prompts import Reply
from checkrein.core.secrets import Secrets
from checkrein.core.values import dumps, loads

_SURROGATE = re.compile("[\ud800-\udfff]")
STOPS = {
    "cut_off": "it was cut off before its end",
    "refused": "the model refused",
    "paused": "the model paused without finishing",
    "unknown": "it ended for a reason that Checkrein does not know",
}


def judge(
    reply: Reply, contract: Contract | None, has_tools: bool, secrets: Secrets, facts: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The outcome and the content to record, which has a `value` or `calls` only if it is `ok`. Adds to `facts`."""

    def admit(written: str) -> str:
        # A lone surrogate cannot be stored; as a NUL it still makes JSON invalid, rather than repaired.
        storable = written if written.isascii() else _SURROGATE.sub("\0", written)
        if (clean := secrets.scrub(storable)) != storable:
            facts["scrubbed"] = True
        return str(clean)

    def admit_args(written: str) -> str:
        args = admit(written.strip() or "{}")
        if secrets.active and "\\" in args:
            # JSON can escape any letter, so a secret may show only once it is parsed.
            with suppress(ValueError):
                if (clean := secrets.scrub(parsed := loads(args))) != parsed:
                    facts["scrubbed"], args = True, dumps(clean)
        return args

    text, opaque = admit(reply.text), {} if reply.opaque is None else {"opaque": reply.opaque}
    if reply.stop != "finished":
        return reply.stop, {"text": text, "problem": STOPS[reply.stop]} | opaque
    if reply.calls:
        calls = [[admit(call.id), admit(call.tool), admit_args(call.args)] for call in reply.calls]
        problem = next(filter(None, (_unparsed(tool, args) for _, tool, args in calls)), None)
        if problem or not has_tools:
            return "invalid", {"text": text, "problem": problem or "it called a tool, and there is none"}
        return "ok", {"calls": calls} | ({"text": text} if text else {}) | opaque
    if contract is None:
        return ("ok", {"value": text} | opaque) if text.strip() else ("invalid", {"text": "", "problem": "it is empty"})
    value, problems = contract.read(text)
    if not problems:
        return "ok", {"value": value} | (opaque if has_tools else {})
    if clauses := sorted({problem.clause for problem in problems} - {""}):
        facts["broke"] = clauses
    return "invalid", {"text": text, "problem": format_problems(problems)}


def _unparsed(tool: str, args: str) -> str | None:
    """A reply with one broken call may have been cut off anywhere, so none of its calls runs."""
    try:
        loads(args)
    except ValueError as error:
        return f"no call was run, as the argument object of {tool[:80]} {unreadable(args, error)}"
    return None
