"""Running a batch of decisions with a bounded window, so that its size does not matter."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

from checkrein.cli.cards import show_result
from checkrein.cli.context import BAD, CommandContext, exit_of, worst
from checkrein.cli.screen import OutputError, safe
from checkrein.core.errors import CheckreinError, InputError, NotAllowed
from checkrein.core.results import Decision
from checkrein.files.csv_columns import CsvFormat
from checkrein.files.documents import Document, read_documents
from checkrein.kernel.threads import call_blocking

Outcome = asyncio.Task[Decision | CheckreinError]


async def decide_all(
    session: CommandContext,
    name: str,
    files: Sequence[str],
    *,
    again: bool,
    jobs: int,
    wait: bool,
    attach: Sequence[Path],
    date_order: str | None,
    decimal_mark: str | None,
) -> int:
    if not wait:
        session.leave_to_workers()
    harness, actor, screen = session.harness, session.actor, session.screen
    flow = session.project.named(session.project.decisions, name, "decision")
    id_field, csv = flow.config.id_field, CsvFormat(flow.input.schema, date_order, decimal_mark)
    window: asyncio.Queue[tuple[Document, Outcome] | None] = asyncio.Queue(jobs * 4)
    slots = asyncio.Semaphore(jobs)
    latest: dict[str, Outcome] = {}
    faults: list[CheckreinError] = []

    async def decide(document: Document, earlier: Outcome | None) -> Decision | CheckreinError:
        # An amended request follows the one that it amends.
        if earlier is not None:
            await asyncio.wait([earlier])
        async with slots:
            try:
                if faults:
                    return faults[0]
                if document.error:
                    return InputError(document.error)
                return await harness.decide(
                    name, document.value, actor=actor, again=again, wait=wait, attachments=attach
                )
            except (InputError, NotAllowed) as error:
                return error
            except CheckreinError as error:
                # A fault of the store or the configuration starts nothing more; what has begun may finish.
                faults.append(error)
                return faults[0]

    async def feed(group: asyncio.TaskGroup) -> None:
        for file in takewhile(lambda _: not faults, files):
            read = partial(next, read_documents(file, csv=csv), None)
            # A pipe may be slow, and must not hold up the calls that are under way.
            slow = file == "-" or not os.path.isfile(file)  # noqa: ASYNC240
            # So may the first read of any file, which parses all of a CSV or a list.
            document = await call_blocking(read)
            while document and not faults:
                value = document.value
                key = str(value.get(id_field)) if id_field and isinstance(value, dict) else document.where
                latest[key] = task = group.create_task(decide(document, latest.get(key)))
                task.add_done_callback(lambda done, key=key: latest.get(key) is done and latest.pop(key))  # type: ignore[misc]
                await window.put((document, task))
                document = None if faults else await call_blocking(read) if slow else read()
        await window.put(None)

    exits, count = set(), 0
    async with asyncio.TaskGroup() as group:
        feeding = group.create_task(feed(group))
        while not (faults and window.empty()) and (item := await window.get()) is not None:
            document, task = item
            screen.progress(f"{count} done; ruling on {document.where}")
            if isinstance(outcome := await task, Decision):
                exits.add(exit_of(outcome.status))
                try:
                    show_result(screen, outcome.to_json() | {"source": document.where}, document.where)
                except OutputError as error:
                    faults.append(error)
            elif outcome not in faults:
                exits.add(BAD)
                screen.error(safe(session.project.kernel.secrets.scrub(f"{document.where}: {outcome}")))
            count += 1
        feeding.cancel()
    return worst([*exits, *map(session.report, faults[:1])])
