"""How events become rows and receipts.

A receipt is an event's facts, the salted digest of its content and the hash of the receipt before
it. The hash of the last receipt of each commit is signed, which through the chain signs them all.
"""

import json
import os
from collections.abc import Iterator, Sequence
from hashlib import sha256
from io import BytesIO
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from pydantic_core import to_json

from checkrein.core.events import Event
from checkrein.journal.database import Snapshot
from checkrein.journal.keys import Keys

Receipt = dict[str, Any]
RECEIPT = b"checkrein receipt "
"""Put before what is signed, so that a signature cannot be passed off as one on something else."""
_RESERVED = frozenset(("run", "seq", "at", "kind", "digest", "prev", "commit", "key", "signature"))


class Row(NamedTuple):
    """An event as the table of events holds it."""

    run: str
    seq: int
    at: str
    kind: str
    facts: str
    digest: bytes | None
    key_id: str | None
    signature: bytes | None
    salt: bytes | None
    content: str | None

    def event(self) -> Event:
        content = json.loads(self.content) if self.content else {}
        if not isinstance(content, dict):
            raise ValueError("content must be an object")
        return Event.stored(self.kind, self.at, json.loads(self.facts), content, self.seq)


COLUMNS = ", ".join(Row._fields)


def rows_by_run(snapshot: Snapshot) -> Iterator[list[Row]]:
    """Each run's rows, oldest run first."""
    rows = map(Row._make, snapshot(f"SELECT {COLUMNS} FROM events ORDER BY run, seq"))
    return (list(group) for _, group in groupby(rows, attrgetter("run")))


class Head(NamedTuple):
    """The last committed event of a run, which the next is chained to."""

    seq: int = 0
    hash: str | None = None


class BrokenChain(Exception):
    """A run's record is not as it was signed."""

    def __init__(self, seq: int, problem: str) -> None:
        super().__init__(f"record {seq} {problem}")
        self.seq = seq


def hash_of(receipt: Receipt) -> str:
    return _hash({name: value for name, value in receipt.items() if name not in ("key", "signature")})


def _hash(body: Receipt) -> str:
    """Of its RFC 8785 form. For facts that is compact JSON with sorted keys, which pydantic writes quickest."""
    return sha256(to_json(_sorted(body))).hexdigest()


def _sorted(value: Any) -> Any:
    if type(value) is list:
        return [_sorted(item) for item in value]
    if type(value) is not dict:
        return value
    return {key: _sorted(item) if type(item) in (dict, list) else item for key, item in sorted(value.items())}


def _body(run: str, event: Event, digest: bytes | None, prev: str | None, commit: int) -> Receipt:
    # Such a fact would be signed in the place of its column, which could then be changed unseen.
    if not _RESERVED.isdisjoint(event.facts):
        raise ValueError(f"a fact cannot be named {min(_RESERVED.intersection(event.facts))}: receipts use that name")
    return {
        "run": run,
        "seq": event.seq,
        "at": event.at,
        "kind": event.kind,
        **event.facts,
        "digest": digest and digest.hex(),
        "prev": prev,
        "commit": commit,
    }


def seal(run: str, events: Sequence[Event], head: Head, keys: Keys) -> tuple[list[Row], Head]:
    """One commit's events as rows, chained onto the head and signed."""
    rows, last, salts = [], events[-1].seq, BytesIO(os.urandom(16 * len(events)))
    for event in events:
        salt = content = digest = key = signature = None
        if event.content:
            salt, written = salts.read(16), to_json(event.content)
            content, digest = written.decode(), sha256(salt + written).digest()
        hashed = _hash(_body(run, event, digest, head.hash, last))
        head = Head(event.seq, hashed)
        if event.seq == last:
            key, private = keys.signer()
            signature = private.sign(RECEIPT + hashed.encode())
        facts = to_json(event.facts).decode()
        rows.append(Row(run, event.seq, event.at, event.kind, facts, digest, key, signature, salt, content))
    return rows, head


def receipts(rows: Sequence[Row], prev: str | None = None) -> Iterator[tuple[Receipt, str]]:
    """Each row's receipt and its hash, as they are stored: nothing is verified."""
    commit: list[Row] = []
    for last in rows:
        commit.append(last)
        if last.signature is None and last is not rows[-1]:
            continue
        for row in commit:
            try:
                event = Event.stored(row.kind, row.at, json.loads(row.facts), {}, row.seq)
                receipt = _body(row.run, event, row.digest, prev, last.seq)
                prev = _hash(receipt)
                receipt |= {"key": last.key_id, "signature": last.signature and last.signature.hex()}
            except (ValueError, TypeError, AttributeError, RecursionError):
                raise BrokenChain(row.seq, "was changed: it cannot be read") from None
            yield receipt, prev
        commit = []


def check_chain(chain: Sequence[tuple[Receipt, str]], keys: Keys, after: Head | None = None) -> None:
    """Raises BrokenChain unless these are one run's receipts, unchanged, from its first on or `after` that head."""
    known, prev = after or Head()
    first = known + 1
    for seq, (receipt, hashed) in enumerate(chain, first):
        if receipt["seq"] != seq:
            raise BrokenChain(seq, "is missing or out of order")
        if receipt["prev"] != prev:
            raise BrokenChain(max(seq - 1, 1), "was changed")
        if not seq <= receipt["commit"] <= known + len(chain):
            raise BrokenChain(seq, "belongs to a commit that is incomplete: a later record is missing")
        last = chain[receipt["commit"] - known - 1][0]
        if (receipt["key"], receipt["signature"]) != (last["key"], last["signature"]):
            raise BrokenChain(seq, "has another signature than the rest of its commit")
        if receipt["commit"] == seq:
            if not _signed(receipt, hashed, keys):
                if keys.public(str(receipt["key"])) is None:
                    raise BrokenChain(seq, "is not signed by any trusted key")
                others = f" or one up to {seq} " if first < seq else " "
                raise BrokenChain(first, f"{others}was changed or moved: the signature does not match".lstrip())
            first = seq + 1
        prev = hashed


def _signed(receipt: Receipt, hashed: str, keys: Keys) -> bool:
    try:
        return keys.verifies(str(receipt["key"]), bytes.fromhex(receipt["signature"]), RECEIPT + hashed.encode())
    except (TypeError, ValueError):
        return False


def check_content(rows: Sequence[Row]) -> None:
    """Raises BrokenChain unless each content is the one that was signed, or was pruned on record."""
    pruned_up_to = max((row.seq for row in rows if row.kind == "pruned"), default=0)
    for row in rows:
        if (row.key_id is None) != (row.signature is None):
            raise BrokenChain(row.seq, "was changed: a signature and its key go together")
        if row.content is None and row.salt is None:
            if row.digest is not None and row.seq > pruned_up_to:
                raise BrokenChain(row.seq, "lost its content, and no pruning is on record")
        elif not (
            isinstance(row.salt, bytes)
            and isinstance(row.content, str)
            and sha256(row.salt + row.content.encode()).digest() == row.digest
        ):
            raise BrokenChain(row.seq, "has content that was changed")
