"""Measuring a model on cases, and making cases from runs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli.context import GO, INTERRUPTED, NO, UNFINISHED, CommandContext, without
from checkrein.cli.screen import OutputError, Screen, dollars
from checkrein.core.errors import InputError, StoreError

if TYPE_CHECKING:
    from checkrein.evals.report import Comparison, Score, Summary
    from checkrein.evals.runner import Eval

FAILURES_SHOWN = 20
_AGAINST = "Compare with another model, another configuration's file, or no-rules."


@without("who", "tenant", "user")
async def eval_(
    session: CommandContext,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The cases, as YAML or JSON.")],
    repeat: Annotated[
        int | None, typer.Option(min=1, max=1000, metavar="N", help="How many times to run each case; by default once.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Use this model in every flow.")] = None,
    against: Annotated[str | None, typer.Option(metavar="WHAT", help=_AGAINST)] = None,
    usd: Annotated[
        float | None, typer.Option(metavar="AMOUNT", help="The most that the eval may spend, in USD.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="PATH", help="Also write the report as JUnit XML.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue this file's last eval.")] = False,
    rescore: Annotated[
        bool, typer.Option("--rescore", help="Score this file's last eval again, with no new runs.")
    ] = False,
) -> int:
    """Run test cases against a flow, and report its pass rate."""
    from checkrein.evals.cases import read_eval
    from checkrein.evals.folder import EvalFolder, Plan
    from checkrein.evals.report import compare, missed, summarise
    from checkrein.evals.runner import Eval

    if resume and rescore:
        raise InputError("pass only one of --resume and --rescore")
    if usd is not None and not 0 <= usd <= 10**9:
        raise InputError("--usd takes an amount from 0 to 1,000,000,000")
    cases, project, screen = read_eval(file), session.project, session.screen
    cap = None if usd is None else Decimal(str(usd))
    if resume or rescore:
        folder = EvalFolder.latest(project, file)
        plan = folder.plan()
        if model not in (None, plan.model) or against not in (None, plan.against):
            raise InputError("--model and --against cannot change once an eval has begun; run it afresh")
        plan = plan.model_copy(update={"repeat": repeat or plan.repeat, "usd": plan.usd if cap is None else cap})
    else:
        folder = EvalFolder.new(project)
        plan = Plan(file=file.resolve(), repeat=repeat or 1, model=model, against=against, usd=cap, digests=[])
    with session.blaming(file, True):
        evaluation = Eval(project, cases, folder, plan)
    go_on = screen.command(f"eval {file} --resume")
    try:
        if not rescore:
            await _run(screen, evaluation)
    except asyncio.CancelledError:
        screen.error(f"\nInterrupted. To go on: {go_on}")
        return INTERRUPTED

    sides = evaluation.scores()
    summary, unfinished = summarise(sides[0], plan.repeat), len(evaluation.due())
    comparison = compare(sides[0], sides[1], plan.repeat) if plan.against else None
    problems = [] if unfinished else list(missed(cases.thresholds, summary))
    if screen.as_json:
        for one in (one for side in sides for one in side):
            screen.json(one)
        verdict = {"eval": folder.id, "ok": not (unfinished or problems), "missed": problems}
        compared = comparison and comparison.to_json()
        screen.json(summary.to_json() | verdict | {"halted": evaluation.halted, "comparison": compared})
    else:
        _show_failures(screen, sides)
        _show_figures(screen, summary, comparison)
        for problem in problems:
            screen.line(f"Missed: {problem}.", "failed")
        if not (problems or unfinished):
            screen.line("Passed.", "passed")
        screen.line(f"To see its runs in the console: {screen.command(f'serve --eval {folder.id}')}", "dim")
    if junit:
        _write_junit(junit, file, sides, plan.repeat)
    if unfinished:
        screen.error(f"{evaluation.halted or ''}\nTrials not run: {unfinished}. To go on: {go_on}".lstrip())
        return NO if evaluation.halted else UNFINISHED
    return NO if problems else GO


async def _run(screen: Screen, evaluation: "Eval") -> None:
    due, done = len(evaluation.due()), list[bool]()

    def on_start() -> None:
        if evaluation.cap is None:
            screen.error("A model has no known price, so this eval has no cap on money. Give the model a price.")
        screen.progress(f"0 of {due} trials")

    def on_score(score: "Score") -> None:
        done.append(score.passed)
        screen.progress(f"{len(done)} of {due} trials, {done.count(False)} failed; last: {score.case}")

    await evaluation.run(on_start, on_score)


def _show_failures(screen: Screen, sides: list[list["Score"]]) -> None:
    """The first failure of each case, on the side that the thresholds are for."""
    failed: dict[str, list[Score]] = {}
    for one in sides[0]:
        if one.finished and not one.passed:
            failed.setdefault(one.case, []).append(one)
    repeat = sides[0][-1].trial
    for name, (first, *others) in list(failed.items())[:FAILURES_SHOWN]:
        rows = [("failed", reason) for reason in first.failures]
        title = name if repeat == 1 else f"{name} ({1 + len(others)} of {repeat} trials)"
        screen.card(title, [*rows, ("open", screen.command(f"show {first.run}") if first.run else "")])
    if len(failed) > FAILURES_SHOWN:
        screen.line(f"{len(failed) - FAILURES_SHOWN} more cases failed; --rescore --json lists them all.")


def _show_figures(screen: Screen, summary: "Summary", comparison: "Comparison | None") -> None:
    rows: dict[str, Callable[[Summary], str]] = {
        "passed": lambda s: f"{s.passed} of {s.trials}",
        "pass rate (95% interval)": lambda s: f"{s.pass_rate:.0%} ({s.interval[0]:.0%} to {s.interval[1]:.0%})",
        **({f"pass^{summary.k}": lambda s: f"{s.pass_k:.0%}"} if summary.k > 1 else {}),
        "crashed": lambda s: str(s.crashed),
        "claimed success falsely": lambda s: f"{s.unearned_rate:.0%}",
        "stopped by a rule": lambda s: f"{s.stopped_rate:.0%}",
        "needed a person": lambda s: f"{s.person_rate:.0%}",
        "steps a trial": lambda s: f"{s.steps_per_trial:.1f}",
        "cost": lambda s: dollars(s.cost_usd) + f", and {dollars(s.grading_usd)} to judge" * (s.grading_usd != "0"),
    }
    sides = [summary, *([comparison.against] if comparison else [])]
    headings = [f"cases: {summary.cases}", *(side.variant for side in sides)]
    screen.table(headings, ([f"{label}:", *map(show, sides)] for label, show in rows.items()), "")
    screen.line()
    if comparison and not any(side.unfinished for side in sides):
        verdict = "That is more than noise" if comparison.significant else "That could be noise"
        screen.line(
            f"Against {comparison.against.variant}: {comparison.difference * 100:+.0f} points. Cases better: "
            f"{len(comparison.better)}, worse: {len(comparison.worse)}. {verdict} (p = {comparison.p_value:.2g})."
        )
        for name in comparison.worse[:FAILURES_SHOWN]:
            screen.detail("worse", name)


def _write_junit(path: Path, file: Path, sides: list[list["Score"]], repeat: int) -> None:
    from checkrein.evals.junit import to_junit

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(to_junit(file.name, sides, repeat), encoding="utf-8")
    except OSError as error:
        raise OutputError(f"{path} cannot be written: {error.strerror}; --rescore tries again") from None


async def find_among_evals(session: CommandContext, run: str) -> None:
    """If the run is not the project's own but an eval's, turn the command to that eval's journal."""
    from checkrein.evals.folder import EvalFolder

    project, run = session.project, run.strip().lower()
    kernel = project.kernel
    if not (folders := EvalFolder.all(project)) or await kernel.read(lambda: bool(kernel.journal.rows(run))):
        return
    for folder in folders:
        with suppress(StoreError):
            if await kernel.read(folder.holds, run):
                session.open_eval(folder.id)
                break


async def show_case(session: CommandContext, run: str) -> None:
    import yaml

    from checkrein.evals.from_run import case_of
    from checkrein.evals.observation import family

    kernel, found = session.project.kernel, await session.harness.result(run, actor=session.actor)
    states = await kernel.read(lambda: list(family(kernel, found.run)))
    case, screen = case_of(states), session.screen
    if screen.as_json:
        screen.json(case)
    else:
        # YAML escapes all but printable ASCII, so no control character reaches the terminal.
        screen.raw(yaml.safe_dump([case], sort_keys=False, width=120).replace("\n  'on':", "\n  on:", 1))
    if any(state.files for state in states):
        screen.error("The run had attachments. Name their files in the case, under attachments.")
