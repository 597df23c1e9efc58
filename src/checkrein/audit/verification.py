"""Verifies the journal or exported receipts, makes checkpoints, and rotates the signing key."""

import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, cast

from checkrein.audit.record_types import Checkpoint, VerificationFinding
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, NotAllowed, StoreError
from checkrein.core.events import Resumed, Rotated, Stopped
from checkrein.core.results import Printable
from checkrein.core.status import Stop
from checkrein.core.values import canonical, quote
from checkrein.files.documents import read_documents
from checkrein.journal import baseline, chain
from checkrein.journal.baseline import BrokenBaseline
from checkrein.journal.bootstrap import name_of_salt, recorded_key
from checkrein.journal.chain import BrokenChain, Receipt, Row
from checkrein.journal.keys import Keys
from checkrein.journal.queries import ADMIN_FLOW
from checkrein.journal.replay import Difference, for_tables, replaying
from checkrein.journal.store import Listing
from checkrein.journal.tables import DERIVED
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run

CHECKPOINT = b"checkrein checkpoint "
MAX_FINDINGS = 1000
_ENVELOPE = {"run": str, "seq": int, "commit": int, "prev": object, "key": object, "signature": object}
_OTHER_SALT = "the salt in the table meta was changed, so used request keys are not recognised; restore a backup"

Heads = dict[str, list[Any]]
"""For each run, the number and the hash of its last record."""


@dataclass(kw_only=True)
class Verification(Printable):
    """The result of checking records against their signatures."""

    ok: bool = True
    runs: int = 0
    records: int = 0
    checkpoint: str | None = None
    """The time of the checkpoint that was compared. Without one, a run that was wholly removed goes unseen."""
    findings: list[VerificationFinding] = field(default_factory=list)


def _add_finding(report: Verification, run: str | None, message: str) -> None:
    report.ok = False
    if len(report.findings) < MAX_FINDINGS:
        report.findings.append({"run": run, "message": message})


class _Verifier:
    """Checks runs one by one against the keys and a checkpoint, and collects the findings."""

    def __init__(self, keys: Keys, checkpoint: str | Path | Mapping[str, Any] | None, report: Verification) -> None:
        self.keys, self.report = keys, report
        self.pinned: Heads = {}
        if checkpoint is not None:
            given = checkpoint if isinstance(checkpoint, Mapping) else _read_checkpoint(Path(checkpoint))
            if _is_signed(given, keys):
                self.pinned, self.report.checkpoint = dict(given["heads"]), given["at"]
            else:
                _add_finding(self.report, None, "the checkpoint was changed, or is not signed by a trusted key")

    def check(self, run: str, receipts: Iterable[tuple[Receipt, str]], more: Callable[[], None]) -> list[Any] | None:
        """Returns the run's head if it holds."""
        self.report.runs += 1
        seq, pinned = self.pinned.pop(run, (0, None))
        try:
            links = list(receipts)
            self.report.records += len(links)
            chain.check_chain(links, self.keys)
            if seq > len(links):
                raise BrokenChain(len(links) + 1, "is in the checkpoint, and is missing")
            if seq and links[seq - 1][1] != pinned:
                raise BrokenChain(seq, "is not the one in the checkpoint")
            more()
        except BrokenChain as broken:
            _add_finding(self.report, run, str(broken))
            return None
        return [len(links), links[-1][1]]

    def finish(self) -> Verification:
        for run in self.pinned:
            _add_finding(self.report, run, "the run is in the checkpoint, and is missing")
        return self.report


def verify(
    kernel: Kernel,
    actor: Actor | None,
    checkpoint: str | Path | Mapping[str, Any] | None,
    heads: Heads | None = None,
) -> Verification:
    """Check the records, and the tables against them. The head of each run goes into `heads`, if given."""
    report = Verification()
    for difference in examine(kernel, actor, checkpoint, heads, report):
        _add_finding(report, None, f"{describe(difference)}; checkrein audit rebuild repairs that")
    return report


def examine(
    kernel: Kernel,
    actor: Actor | None,
    checkpoint: str | Path | Mapping[str, Any] | None,
    heads: Heads | None,
    report: Verification,
) -> Generator[Difference]:
    """Check the records in one pass, into `report`. If they hold, yield where the tables differ from them."""
    if actor is not None and actor.tenant is not None:
        raise NotAllowed("the journal is verified as a whole, so an actor with a tenant cannot do it")
    journal = kernel.journal
    verifier = _Verifier(journal.keys, checkpoint, report)
    with journal.database.snapshot() as snapshot:
        # Only a read-only copy of the first format has no baseline yet.
        tables = [table for table in DERIVED if not table.in_baseline] if baseline.is_due(snapshot) else DERIVED
        with replaying(tables) as replay:
            named, salts = set[str | None](), set[str | None]()
            for run, rows, listed in journal.all_runs(snapshot):
                if not rows:
                    verifier.pinned.pop(run, None)
                    _add_finding(report, run, "the run is listed, and all its records are missing")
                elif head := verifier.check(run, chain.receipts(rows), partial(_check_rows, rows, listed)):
                    started = replay.add_run(run, for_tables(rows)).started
                    named.add(started.baseline)
                    salts.add(started.salted)
                    if heads is not None:
                        heads[run] = head
            verifier.finish()
            if salts - {None, name_of_salt(snapshot)}:
                _add_finding(report, None, _OTHER_SALT)
            try:
                if named - {None, baseline.name_of(snapshot)}:
                    raise BrokenBaseline("is not the one that later runs name")
                replay.add(baseline.changes(snapshot, journal.keys))
            except BrokenBaseline as broken:
                _add_finding(report, None, f"the baseline of the tables {broken}")
            for table in tables if report.ok else ():
                yield from replay.differences(table, snapshot)


def describe(difference: Difference) -> str:
    table, expected, stored = difference.table, difference.expected, difference.stored
    row = f"the row {' '.join(quote(str(value), 80) for value in difference.key.values())} of {table.name}"
    if expected is None or stored is None:
        return f"{row} is missing" if stored is None else f"{row} is not backed by any signed event"
    return f"{row} was changed: {', '.join(name for name in table.values if expected[name] != stored[name])}"


def _check_rows(rows: list[Row], listed: Listing | None) -> None:
    chain.check_content(rows)
    if listed is None:
        raise BrokenChain(1, "starts a run that was removed from the list of runs")
    if not isinstance(listed.seq, int) or listed.seq > len(rows):
        raise BrokenChain(len(rows) + 1, "is missing")
    last = next((row for row in reversed(rows) if row.kind in (Stopped.kind, Resumed.kind)), None)
    status = json.loads(last.facts).get("status", "running") if last else "running"
    if listed.status != status:
        raise BrokenChain(len(rows), f"leaves the run {status}, but it is listed as {listed.status}")
    started = json.loads(rows[0].facts)
    for column in ("name", "flow", "actor", "tenant"):
        if getattr(listed, column) != started[column]:
            raise BrokenChain(1, f"starts a run that is listed under another {column}")


def make_checkpoint(kernel: Kernel, actor: Actor | None) -> Checkpoint:
    heads: Heads = {}
    if not (report := verify(kernel, actor, None, heads)).ok:
        first = report.findings[0]
        what = f"run {first['run']}" if first["run"] else "the journal"
        raise StoreError(f"no checkpoint was made, as {what} does not verify: {first['message']}")
    key, private = kernel.journal.keys.signer()
    body = {"checkpoint": 1, "at": kernel.clock.stamp(), "runs": len(heads), "heads": heads, "key": key}
    return cast(Checkpoint, body | {"signature": private.sign(CHECKPOINT + canonical(body).encode()).hex()})


async def rotate(kernel: Kernel, actor: Actor) -> Run:
    if actor.tenant is not None:
        raise NotAllowed("the key signs for every tenant, so an actor with a tenant cannot rotate it")
    old, new = await kernel.read(_next_key, kernel)
    run = Run.start(kernel, "keys", ADMIN_FLOW, actor)
    run.record(Rotated(old_key=old, new_key=new))
    said = f"The key {new} signs from now on; {old} only verifies."
    if kernel.keys is not None:
        said = f"The key {new} signs in each process that starts from now on; keep the public half of {old}."
    await run.stop(Stop("done", said))
    kernel.journal.keys.chosen = new
    return run


def _next_key(kernel: Kernel) -> tuple[str, str]:
    """The ids of the key that has signed so far, and of the one that takes over."""
    keys = kernel.journal.keys
    if kernel.keys is None:
        return keys.signer()[0], keys.rotate()
    # Other machines hold the same keys, and must know the new one before anything is signed with it.
    if (new := keys.signers()[-1]) == (old := recorded_key(kernel.journal.database)):
        raise InputError(
            f"{keys.where} holds no newer key; add one after the present one, for every process, then rotate"
        )
    return old, new


def _read_checkpoint(path: Path) -> dict[str, Any]:
    # It grows with the journal, so the size limit of other documents does not suit it.
    try:
        given = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: it cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict) or "heads" not in given:
        raise InputError(f"{path}: it is not a checkpoint; make one with checkrein audit checkpoint > FILE")
    return given


def _is_signed(checkpoint: Mapping[str, Any], keys: Keys) -> bool:
    body = {name: value for name, value in checkpoint.items() if name != "signature"}
    try:
        return keys.verifies(body["key"], bytes.fromhex(checkpoint["signature"]), CHECKPOINT + canonical(body).encode())
    except (KeyError, TypeError, ValueError):
        return False


def verify_receipts(receipts: str | Path, key: Path, checkpoint: Path | None) -> Verification:
    """What an outsider can check, with no store and no configuration."""
    try:
        verifier = _Verifier(Keys(key), checkpoint, Verification())
    except StoreError as error:
        raise InputError(str(error)) from None
    previous = ""
    for run, group in groupby(_read_receipts(receipts), itemgetter("run")):
        if run <= previous:
            _add_finding(verifier.report, run, "the run is out of order; receipts are sorted by run, then by seq")
        verifier.check(run, ((receipt, chain.hash_of(receipt)) for receipt in group), lambda: None)
        previous = run
    return verifier.finish()


def _read_receipts(source: str | Path) -> Iterator[Receipt]:
    for document in read_documents(source):
        receipt = document.require()
        if not isinstance(receipt, dict) or not all(
            name in receipt and isinstance(receipt[name], kind) for name, kind in _ENVELOPE.items()
        ):
            raise InputError(f"{document.where}: it is not a receipt; export them with checkrein receipts --json")
        yield receipt
