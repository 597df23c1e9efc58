"""Only a reply that ended by itself and fits its contract is `ok`. Nothing is repaired."""

import re
from contextlib import suppress

from checkrein.core.contracts import Contract, format_problems, unreadable
from checkrein.core.events import ModelResult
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


def judge(reply: Reply, contract: Contract | None, has_tools: bool, secrets: Secrets) -> ModelResult:
    """What to record, which has a `value` or `calls` only if it is `ok`."""
    scrubbed = False

    def admit(written: str) -> str:
        nonlocal scrubbed
        # A lone surrogate cannot be stored; as a NUL it still makes JSON invalid, rather than repaired.
        storable = written if written.isascii() else _SURROGATE.sub("\0", written)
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
        return ModelResult(outcome=reply.stop, scrubbed=scrubbed, text=text, problem=STOPS[reply.stop], opaque=opaque)
    if reply.calls:
        calls = [[admit(call.id), admit(call.tool), admit_args(call.args)] for call in reply.calls]
        problem = next(filter(None, (_unparsed(tool, args) for _, tool, args in calls)), None)
        if problem or not has_tools:
            problem = problem or "it called a tool, and there is none"
            return ModelResult(outcome="invalid", scrubbed=scrubbed, text=text, problem=problem)
        return ModelResult(outcome="ok", scrubbed=scrubbed, calls=calls, text=text or None, opaque=opaque)
    if contract is None:
        if not text.strip():
            return ModelResult(outcome="invalid", scrubbed=scrubbed, text="", problem="it is empty")
        return ModelResult(outcome="ok", scrubbed=scrubbed, value=text, opaque=opaque)
    value, problems = contract.read(text)
    if not problems:
        return ModelResult(outcome="ok", scrubbed=scrubbed, value=value, opaque=opaque if has_tools else None)
    broke = sorted({problem.clause for problem in problems} - {""})
    return ModelResult(outcome="invalid", scrubbed=scrubbed, broke=broke, text=text, problem=format_problems(problems))


def _unparsed(tool: str, args: str) -> str | None:
    """A reply with one broken call may have been cut off anywhere, so none of its calls runs."""
    try:
        loads(args)
    except ValueError as error:
        return f"no call was run, as the argument object of {tool[:80]} {unreadable(args, error)}"
    return None
