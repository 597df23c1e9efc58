"""How results and approvals read in a terminal."""

import json
import shlex
from base64 import b64decode
from collections import Counter
from typing import TYPE_CHECKING, Any

from checkrein.cli import team_cards
from checkrein.cli.screen import Rows, Screen, Styled, dollars, paragraph
from checkrein.core.values import dumps

if TYPE_CHECKING:
    from checkrein.core.results import Approval
    from checkrein.core.state import State
    from checkrein.harness import Harness

_OF_A_DIFF = {"+": "green", "-": "red", "@": "dim"}


def show_result(screen: Screen, result: dict[str, Any], title: str | None = None) -> None:
    if screen.as_json:
        screen.json(result)
    else:
        screen.card(
            title or (f"{result['name']}, run {result['run']}" if result["run"] else "Refused"),
            _result_rows(screen, result),
        )


def _result_rows(screen: Screen, result: dict[str, Any]) -> Rows:
    if result.get("decision"):
        answer = result["output"] or {}
        details = ", ".join(f"{key} {answer[key]}" for key in ("risk", "confidence") if key in answer)
        yield "model", (result["recommended"] or "no valid answer") + (f" ({details})" if details else "")
        yield "", answer.get("reason")
        yield "rules", ", ".join(result["rules"]) or "none fired"
        yield "decision", result["decision"]
        yield "overridden", "yes" if result["overridden"] else "no"
    yield (
        "status",
        result["status"] + (" (a repeat: this is the recorded result)" if result["repeat"] else ""),
    )
    if "tasks" in result:
        yield from team_cards.result_rows(screen, result)
    elif "history" in result:
        yield from _agent_rows(result)
    else:
        yield "reason", result["reason"]
        yield "output", None if "decision" in result else result["output"]
    yield "effect", result.get("effect")
    yield "amends", result.get("amends")
    yield "cost", None if result["cost_usd"] == "0" or "tasks" in result else dollars(result["cost_usd"])
    for approval in result["approvals"]:
        yield "approve", screen.command(f"approve {approval}")
    for wait in result["waits"]:
        yield "signal", wait["event"] and screen.command(f"signal {wait['run']} {wait['event']}")
    if result.get("grant"):
        yield "accept", screen.command(f"accept {result['grant']} {_as(result)}")
    elif result["status"] == "done" and result.get("expires"):
        yield "undo", screen.command(f"undo {result['run']} {_as(result)}")
    stopped = result["status"] in ("off", "limit") and "grant" not in result
    if stopped or result["status"] == "interrupted" or (result["status"] == "waiting" and not result["approvals"]):
        yield "go on", screen.command(f"resume {result['run']}")
    if result["run"] and "events" not in result:
        yield "record", screen.command(f"show {result['run']}")


def _agent_rows(result: dict[str, Any]) -> Rows:
    output = result["output"]
    if result["status"] == "done":
        yield "answer", "verified" if result.get("answer_verified", result["verified"]) else "unchecked"
    yield from paragraph("reason", result["reason"])
    if output is not None:
        yield from paragraph(
            "output", output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)
        )
    yield "steps", result["steps"]
    not_done = Counter(call["status"] for call in result["history"] if call["status"] != "done")
    outcomes = ", ".join(f"{count} {status}" for status, count in not_done.items())
    yield "calls", f"{len(result['history'])} ({outcomes})" if outcomes else len(result["history"])


def _as(result: dict[str, Any]) -> str:
    return shlex.join(["--as", result["actor"], *(["--tenant", result["tenant"]] if result["tenant"] else [])])


def show_approval(screen: Screen, harness: "Harness", held: "Approval") -> None:
    from checkrein.core.results import format_total

    picture = held.screenshot and team_cards.hand_out(screen, harness, f"{held.id}.png", b64decode(held.screenshot))
    approval: dict[str, Any] = held.to_json() | {"screenshot": picture}
    if team_cards.is_a_plan(harness, held):
        approval["minutes_file"] = team_cards.markdown_file(
            screen, harness, f"{held.run}-minutes", held.preview["minutes"]
        )
        approval["plan_file"] = team_cards.plan_file(screen, harness, held)
    if screen.as_json:
        return screen.json(approval)
    tenant = f" of {approval['tenant']}" if approval["tenant"] else ""
    rows = [
        *_proposal_rows(screen, harness, approval),
        ("screenshot", approval["screenshot"]),
        ("from", f"{approval['requester']}{tenant}, at {approval['opened']}"),
        ("model", approval["recommended"]),
        ("rules", ", ".join(approval["rules"])),
        ("reason", approval["reason"]),
        *(("look-up", f"{name} = {dumps(value)}") for name, value in held.lookups.items()),
        *(("quota", format_total(total)) for total in held.quotas),
        ("needs", ", ".join([*[f"confirmation by {held.requester}"] * held.confirm, *held.needs])),
        ("expires", approval["expires"] or "never"),
    ]
    return screen.card(approval["id"], rows)


def _proposal_rows(screen: Screen, harness: "Harness", approval: dict[str, Any]) -> Rows:
    from checkrein.audit.team_timeline import speaker
    from checkrein.harness import project_of

    def state() -> "State":
        journal = project_of(harness).kernel.journal
        return journal.fold(journal.rows(approval["run"]))

    if "plan_file" in approval:
        yield from team_cards.plan_rows(screen, harness, state(), approval)
        return
    preview, (team, _, member) = dict(approval["preview"]), approval["name"].partition(".")
    yield "what", approval["tool"]
    if "text" in preview:
        yield "", preview.pop("text")
    if member and team in harness.config.teams:
        yield "by", f"{speaker(state())} of {team}"
    if approval["tool"] == "ask_person" and "question" in preview:
        yield from paragraph("question", preview["question"])
        yield "to answer", screen.command(f"approve {approval['id']} --reason TEXT")
        return
    # The diff is of what the model proposed, so after an edit it would mislead.
    if (diff := preview.pop("diff", "")) and state().approvals[approval["id"]].opened.args != approval["args"]:
        diff = ""
    if approval["tool"] == "browser.request" and "url" in preview:
        request = approval["args"]
        yield "request", f"{request['method']} {request['url']}"
        yield "values", request.get("fields", "cannot be shown: they are not text, or there are too many") or "none"
        preview = {"set off by": preview.get("element"), "on the page": preview["url"]}
    elif not diff or diff.rpartition("\n")[2].startswith("["):
        yield "", approval["args"]
    yield from ((key, _touched(value)) for key, value in preview.items())
    for place, line in enumerate(diff.split("\n")[2:]):
        yield "" if place else "diff", Styled(line.expandtabs(4), _OF_A_DIFF.get(line[:1]))


def _touched(value: Any) -> Any:
    """The name is a page's own text, so it is quoted."""
    match value:
        case {"role": str(role), "name": str(name), **rest}:
            more = "".join(f", {key}" if it is True else f", {key} {it}" for key, it in rest.items() if it)
            return f"{role} {json.dumps(name, ensure_ascii=False)}{more}"
    return value
