"""Reading the journal."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkrein.cli.cards import show_result
from checkrein.cli.context import CommandContext, RunId
from checkrein.cli.evals import find_among_evals, show_case
from checkrein.cli.screen import dollars, one_line, safe
from checkrein.cli.session_cards import show_account
from checkrein.cli.team_cards import published, show_team_log
from checkrein.core.clock import parse_duration
from checkrein.core.errors import InputError
from checkrein.kernel.threads import call_blocking

if TYPE_CHECKING:
    from checkrein.audit.records import Cost

SCREENFUL = 50
_ENVELOPE = {"run", "seq", "at", "kind", "digest", "prev", "commit", "key", "signature", "salt", "content"}
_PLUMBING = {"config", "proposal", "step", "deadline", "call", "changes", "baseline", "extra_tokens", "extra_usd"}
_PLUMBING |= {"salted", "voids", "live_rules"}


async def runs(
    session: CommandContext,
    name: Annotated[str | None, typer.Option(metavar="FLOW", help="Only runs of this flow.")] = None,
    status: Annotated[
        str | None, typer.Option("--status", metavar="STATUS", help="Only those with this status.")
    ] = None,
    last: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"Show only the newest N; by default {SCREENFUL}, or all with --json."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Only those active since: today, yesterday, 2h, 7d, or a UTC day or time."),
    ] = None,
) -> int:
    """List runs, oldest first."""
    screen = session.screen
    most = last or (None if screen.as_json else SCREENFUL)
    damaged: list[str] = []
    found = await session.harness.runs(
        actor=session.actor,
        name=name,
        status=status,
        last=most,
        since=None if since is None else _moment(since),
        on_damaged=damaged.append,
    )
    if screen.as_json:
        for result in found:
            screen.json(result)
        return session.report_damage(damaged)
    rows = [
        (r.run, r.started[:19], r.name, r.actor, r.status, dollars(r.cost_usd), one_line(r.reason, 80)) for r in found
    ]
    screen.table(("run", "started (UTC)", "flow", "actor", "status", "cost", "reason"), rows, "There are no such runs.")
    if last is None and len(found) == SCREENFUL:
        screen.error(f"These are the newest {SCREENFUL}; --last N shows more.")
    return session.report_damage(damaged)


def _moment(text: str) -> datetime:
    """A day that is named begins at this machine's midnight."""
    now, word = datetime.now().astimezone(), text.strip().lower()
    if word in ("today", "yesterday"):
        return now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=word == "yesterday")
    with suppress(ValueError):
        return now - parse_duration(text)
    with suppress(ValueError):
        return datetime.fromisoformat(word.upper())
    raise InputError(
        f"--since takes today, yesterday, a duration such as 2h, or a day such as 2026-01-31, not {text!r}"
    )


async def show(
    session: CommandContext,
    run: RunId,
    script: Annotated[bool, typer.Option("--script", help="Print it as lines for the scripted model.")] = False,
    prompts: Annotated[bool, typer.Option("--prompts", help="Print what each model call was sent.")] = False,
    case: Annotated[bool, typer.Option("--case", help="Print it as a case for an eval.")] = False,
) -> None:
    """Show a run's result and every step that was recorded."""
    if script + prompts + case > 1:
        raise InputError("pass only one of --script, --prompts and --case")
    await find_among_evals(session, run)
    if case:
        await show_case(session, run)
        return
    if prompts:
        from checkrein.cli.prompts import show_prompts

        show_prompts(session.screen, run.strip().lower(), await session.harness.prompts(run, actor=session.actor))
        return
    if script:
        for line in await session.harness.script(run, actor=session.actor):
            session.screen.json(line)
        return
    screen, record = session.screen, await session.harness.show(run, actor=session.actor)
    show_result(screen, published(screen, session.harness, dict(record)))
    if screen.as_json:
        return
    if in_words := "log" in record:
        show_team_log(screen, record)
    elif in_words := "account" in record:
        show_account(screen, record["run"], record["account"])
    for event in () if in_words else record["events"]:
        screen.line(f"{event['seq']:>3} {event['at']} {event['kind']:<8} {_facts(event)}")
        for key, value in (event["content"] or {}).items():
            if key == "image":
                screen.detail(key, "a PNG, which --json gives in base64")
            elif key == "attachments":
                screen.detail(key, ", ".join(f"{one['name']} ({one['bytes']:,} bytes)" for one in value))
            elif key not in ("opaque", "prompt"):
                screen.detail(key, value)
    screen.line()
    if record["verified"]:
        screen.line(f"Signatures hold. Configuration {record['config_digest'][:16]}.", "ok")
    else:
        screen.line(f"This record cannot be trusted: {record['problem']}.", "problem")


def _facts(receipt: dict[str, Any]) -> str:
    shown = {key: value for key, value in receipt.items() if key not in _ENVELOPE | _PLUMBING and value}
    if tokens := shown.get("tokens"):
        shown["tokens"] = [f"{count} {bucket}" for bucket, count in tokens.items() if count]
    return "; ".join(f"{key} {', '.join(map(safe, v)) if isinstance(v, list) else safe(v)}" for key, v in shown.items())


async def costs(
    session: CommandContext,
    by: Annotated[
        str,
        typer.Option(
            metavar="GROUPS", help="Group by, with commas: project, day, flow, tenant, model, cycle, task, role."
        ),
    ] = "flow,model",
    since: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DAY", help="From this UTC day on.")
    ] = None,
) -> None:
    """Show model calls, with their tokens and cost."""
    screen, groups = session.screen, by.replace(",", " ").lower().split()
    # A task's number means something only in its own cycle.
    groups = list(dict.fromkeys(one for group in groups for one in (["cycle"] * (group == "task") + [group])))
    found = await session.harness.costs(actor=session.actor, by=groups, since=since)
    if screen.as_json:
        for cost in found:
            screen.json(cost)
        return
    if groups and len(found) > 1:
        found += await session.harness.costs(actor=session.actor, by=(), since=since)
    project = session.harness.config.root.resolve().name

    def partly_unknown(cost: "Cost") -> bool:
        is_total = bool(groups) and len(found) > 1 and cost is found[-1]
        return any(one.unpriced_calls or one.cost_usd is None for one in (found if is_total else [cost]))

    rows = [
        [
            *(project if group == "project" else getattr(cost, group) for group in groups),
            cost.calls,
            *cost.tokens,
            dollars(cost.cost_usd) + (" and some unknown" if cost.cost_usd and partly_unknown(cost) else ""),
        ]
        for cost in found
    ]
    if groups and len(rows) > 1:
        rows[-1][: len(groups)] = ["total", *[""] * (len(groups) - 1)]
    screen.table(
        (*groups, "calls", "input", "output", "cache read", "cache write", "cost"),
        rows,
        "No model was called.",
    )


async def receipts(
    session: CommandContext,
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Only this run's receipts.")] = None,
) -> None:
    """Print signed receipts of who did what and when. They hold no requests, answers or results."""
    from checkrein.audit import records

    def stream() -> None:
        for receipt in records.receipts(session.project.kernel, session.actor, run):
            if session.screen.as_json:
                session.screen.json(receipt)
            else:
                session.screen.line(
                    f"{receipt['run']} {receipt['seq']:>3} {receipt['at']} {receipt['kind']:<8} {_facts(receipt)}"
                )

    await call_blocking(stream)
