"""The `audit` commands: verifying, exporting, pruning and copying the journal."""

from pathlib import Path
from typing import Annotated

import typer

from checkrein.cli.context import GO, NO, CommandContext
from checkrein.core.errors import InputError
from checkrein.core.values import plural


async def verify(
    session: CommandContext,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also detect what was deleted since this checkpoint.")
    ] = None,
    receipts: Annotated[
        str | None, typer.Option(metavar="FILE", help="Check exported receipts in place of the journal.")
    ] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="The public key for --receipts.")] = None,
) -> int:
    """Check that no record was changed, removed or reordered. Also check that the derived tables match the records."""
    from checkrein.audit.verification import verify_receipts

    if receipts is not None and key is not None:
        report = verify_receipts(receipts, key, checkpoint)
    elif receipts is None and key is None:
        report = await session.harness.audit_verify(checkpoint=checkpoint, actor=session.actor)
    else:
        raise InputError("--receipts and --key go together; checkrein audit key prints the key")
    screen = session.screen
    if screen.as_json:
        screen.json(report)
    elif report.ok:
        screen.line(f"Verified {plural(report.records, 'record')} in {plural(report.runs, 'run')}.", "ok")
        if report.checkpoint:
            screen.line(f"Everything in the checkpoint of {report.checkpoint} is still there.")
        else:
            screen.line("Without --checkpoint this cannot detect a deleted run. checkrein audit checkpoint makes one.")
    else:
        for finding in report.findings:
            screen.line(f"run {finding['run']}: {finding['message']}" if finding["run"] else finding["message"])
        screen.line("The journal failed verification.", "problem")
    return GO if report.ok else NO


async def rebuild(session: CommandContext) -> None:
    """Rebuild the derived tables from the signed events. They hold tokens, switches, balances and the like."""
    mended = await session.harness.audit_rebuild(actor=session.actor)
    if session.screen.as_json:
        session.screen.json({"rebuilt": mended})
    elif mended:
        session.screen.line(f"Rows rebuilt: {', '.join(f'{rows:,} of {table}' for table, rows in mended.items())}.")
    else:
        session.screen.line("The tables agree with the events, so nothing was changed.", "ok")


async def checkpoint(session: CommandContext) -> None:
    """Print a signed summary of the journal. Keep it elsewhere, so that verify can detect deleted runs."""
    session.screen.json(await session.harness.audit_checkpoint(actor=session.actor))


async def key(
    session: CommandContext,
    rotate: Annotated[bool, typer.Option("--rotate", help="First make a new key, which signs from now on.")] = False,
) -> None:
    """Print the public keys that verify receipts."""
    if rotate:
        session.screen.error((await session.harness.audit_key_rotate(actor=session.actor)).reason)
    pem = await session.harness.audit_key()
    if session.screen.as_json:
        session.screen.json({"public_key": pem})
    else:
        session.screen.raw(pem)


async def export(
    session: CommandContext,
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Only this run.")] = None,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="The folder to write to.")] = Path("audit"),
) -> None:
    """Write one JSON file for each run, with its content."""
    paths = await session.harness.audit_export(out, run, actor=session.actor)
    if not session.screen.as_json:
        return session.screen.line(f"Wrote {paths[0]}." if len(paths) == 1 else f"Wrote {len(paths):,} files to {out}.")
    for path in paths:
        session.screen.json({"run": path.stem, "file": str(path)})
    return None


async def prune(
    session: CommandContext,
    older_than: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Such as 90d; by default audit.retention.")
    ] = None,
    person: Annotated[
        str | None, typer.Option("--actor", metavar="WHO", help="Erase all of this person's runs, whatever their age.")
    ] = None,
) -> None:
    """Erase the content of old runs. It covers finished runs, or all of one person's. Their receipts stay."""
    pruned = await session.harness.audit_prune(actor=session.actor, older_than=older_than, person=person)
    if session.screen.as_json:
        session.screen.json({"pruned": len(pruned)})
    else:
        session.screen.line(f"Runs whose content was pruned: {len(pruned):,}.")


async def copy(
    session: CommandContext,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="By default .checkrein/journal.db.")] = None,
) -> int:
    """Copy a SQLite journal to PostgreSQL. CHECKREIN_DB names the database, which must be empty."""
    report, screen = await session.harness.audit_copy(file, actor=session.actor), session.screen
    if screen.as_json:
        screen.json(report)
    elif report.ok:
        screen.line(f"Copied and verified {plural(report.records, 'record')} in {plural(report.runs, 'run')}.", "ok")
        screen.line("The SQLite journal can still be read, and takes no more records.")
    else:
        screen.line("The copy does not verify; checkrein audit verify says where.", "problem")
    return GO if report.ok else NO
