"""How a team reads in a terminal: its result, its plan and its record."""

import json
import os
import shlex
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from checkrein.cli.screen import Rows, Screen, Styled, dollars, paragraph, safe
from checkrein.core.errors import StoreError

if TYPE_CHECKING:
    from checkrein.audit.record_types import AuditRecord
    from checkrein.core.results import Approval
    from checkrein.core.state import State
    from checkrein.harness import Harness


def hand_out(screen: Screen, harness: "Harness", name: str, data: bytes, *, once: bool = False) -> str | None:
    """The path of a file that holds it. Without one, what it belongs to must still be shown."""
    from checkrein.audit import exports
    from checkrein.harness import project_of

    try:
        return str(exports.save(project_of(harness).kernel, name, data, once=once))
    except StoreError as error:
        screen.error(str(error))
        return None


def markdown_file(screen: Screen, harness: "Harness", name: str, markdown: str | None) -> str | None:
    text = "\n".join(map(safe, (markdown or "").split("\n")))
    return hand_out(screen, harness, f"{name}.md", text.encode()) if text else None


def plan_file(screen: Screen, harness: "Harness", held: "Approval") -> str | None:
    """For the approver to edit. The digest gives a new file once someone else has changed the plan."""
    data = json.dumps(held.args, indent=2, ensure_ascii=False).encode() + b"\n"
    return hand_out(screen, harness, f"{held.id}-plan-{sha256(data).hexdigest()[:6]}.json", data, once=True)


def is_a_plan(harness: "Harness", held: "Approval") -> bool:
    return held.tool == "plan" and held.name in harness.config.teams


def is_a_question(held: "Approval") -> bool:
    return held.tool == "ask_person" and "question" in held.preview


def published(screen: Screen, harness: "Harness", result: dict[str, Any]) -> dict[str, Any]:
    """A team's result gains the files of its minutes and its description, and the command that shows its work."""
    if "tasks" not in result:
        return result
    team, review = harness.config.teams.get(result["name"]), None
    if team and result["branch"]:
        repo = (harness.config.root / team.repo).resolve()
        there = [] if Path.cwd().is_relative_to(repo) else ["-C", os.path.relpath(repo)]
        review = shlex.join(["git", *there, "diff", f"HEAD...{result['branch']}"])
    parts = ("minutes", "description")
    files = {f"{part}_file": markdown_file(screen, harness, f"{result['run']}-{part}", result[part]) for part in parts}
    return result | files | {"review": review}


def result_rows(screen: Screen, result: dict[str, Any]) -> Rows:
    yield from paragraph("verdict", result["reason"])
    yield "rating", result["complexity"]
    yield "minutes", result.get("minutes_file")
    for task in result["tasks"]:
        by = [task["role"], *([task["model"], dollars(task["cost_usd"])] if task["model"] else [])]
        yield f"task {task['number']}", f"{task['status']} ({', '.join(by)}): {task['title']}"
    yield "bill", _bill(result)
    yield "branch", result["branch"]
    yield "review", result.get("review")
    yield "describe", result.get("description_file")
    if result["branch"] and result["status"] in ("done", "unverified"):
        yield "follow up", screen.command(f"resume {result['run']} --message TEXT")
    yield "read", screen.command("approvals") if result["approvals"] else None


def _bill(result: dict[str, Any]) -> str:
    tokens = result["tokens"]
    cached = f", and {tokens['cache_read']:,} read from and {tokens['cache_write']:,} written to the cache"
    return (
        f"{dollars(result['cost_usd'])}, for {tokens['input']:,} input and {tokens['output']:,} output tokens"
        + cached * bool(tokens["cache_read"] or tokens["cache_write"])
    )


def plan_rows(screen: Screen, harness: "Harness", state: "State", approval: dict[str, Any]) -> Rows:
    """Nothing is cut, since this is what the person agrees to."""
    from checkrein.flows.team.team_progress import opinions, reservations

    plan, preview, team = approval["args"], approval["preview"], harness.config.teams[approval["name"]]
    yield "what", f"the plan of {approval['name']}"
    yield from paragraph("follow-up" if "follow_up" in preview else "demand", preview["demand"])
    yield from paragraph("red base", preview["red_base"]) if "red_base" in preview else ()
    yield "rating", preview["complexity"]
    for one in opinions(state):
        yield (
            "council",
            Styled(f"{one['chair']}: {one['position']}", "note" if one["position"] in ("oppose", "none") else "bold"),
        )
        notes = [f"{word}: {text}" for word, text in reservations(one)]
        for text in (one["summary"], *notes):
            yield "", Styled(f"  {' '.join(text.split())}")
    yield "minutes", approval["minutes_file"]
    yield from paragraph("plan", plan["summary"])
    for number, task in enumerate(plan["tasks"], 1):
        writes = team.roles[task["role"]].writes if task["role"] in team.roles else []
        after = f"; after {', '.join(task['needs'])}" if task["needs"] else ""
        gates = ", ".join(dict.fromkeys([*preview["gates"], *task["gates"]]))
        yield f"task {number}", Styled(f"{task['id']}: {task['title']}", "bold")
        yield "", f"{task['role']}, who may write {', '.join(writes) or 'nothing'}{after}; closed by {gates}"
        yield from (("", f"  {line.expandtabs(4)}") for line in task["instructions"].strip().split("\n"))
    # The cap that will be enforced is today's, which may not be the one of when the plan was made.
    yield "cost", f"at most ${team.limits.usd.normalize():f} in all, of which {dollars(preview['spent_usd'])} is spent"
    if file := approval["plan_file"]:
        words = f"approve {approval['id']} --edit {shlex.quote(file)}"
        yield "to edit", f"change the file, then: {screen.command(words)}"
    yield "to revise", screen.command(f"reject {approval['id']} --revise --reason TEXT")


def show_team_log(screen: Screen, record: "AuditRecord") -> None:
    log = [(one["at"][5:16], Styled(f"{one['stage']}: {one['text']}", one["tone"])) for one in record["log"]]
    screen.card("Decisions (UTC)", [(at.replace("T", " "), line) for at, line in log])
    runs = [
        [
            *(child.get(key) for key in ("run", "role", "task", "model", "status")),
            *((tokens["input"], tokens["output"]) if (tokens := child.get("tokens")) else (None, None)),
            dollars(child.get("cost_usd")),
        ]
        for child in record["children"]
    ]
    headings = ("run", "role", "task", "model", "status", "input", "output", "cost")
    screen.table(headings, runs, "No chair or role was started.")
