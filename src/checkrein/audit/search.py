"""Finds runs by an id, a person, a rule or some words."""

import heapq
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice

from pydantic_core import from_json, to_json

from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, StoreError
from checkrein.core.events import Started
from checkrein.journal import queries, search_index
from checkrein.journal.queries import RunFilter
from checkrein.journal.search_index import term, values, word_terms
from checkrein.journal.store import reading
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.standalone_approval import ApprovalRequest
from checkrein.kernel.starts import request_key

MAX_SEARCH_LENGTH = 256
NEWEST = 5000
"""Text is sought in this many runs. Ids, flows, people, rules and the reasons that people gave are found at any age."""
MAX_TENANTS = 1000
_ID = re.compile("([0-9a-v]{6,20})(-[0-9]+)?")
"""The start of a run's id, or the id of one of its approvals."""


def find(kernel: Kernel, wanted: RunFilter, search: str, before: str | None) -> Iterator[str]:
    """The ids of the runs that match, newest first."""
    if len(search) > MAX_SEARCH_LENGTH:
        raise InputError(f"a search is at most {MAX_SEARCH_LENGTH} characters, and this one has {len(search):,}")
    exact: list[dict[str, str]] = [{field: search} for field in ("name", "requester") if not getattr(wanted, field)]
    if match := _ID.fullmatch(search.lower()):
        exact.append({"prefix": match[1]})
    indexed = {term("person", search)}, {term("rule", search)}, word_terms(search)
    database, filters = kernel.journal.database, wanted._asdict()
    found = heapq.merge(
        *(queries.run_ids(database, before=before, newest_first=True, **filters | more) for more in exact),
        sorted((run for run in _requested(kernel, wanted, search) if before is None or run < before), reverse=True),
        *(search_index.runs_with(database, terms, wanted, before) for terms in indexed),
        _mentioning(kernel, wanted, search.casefold().split(), before),
        reverse=True,
    )
    return (run for run, _ in groupby(found))


def _requested(kernel: Kernel, wanted: RunFilter, request_id: str) -> Iterator[str]:
    """Request ids are kept only blinded, each with its flow and its tenant."""
    database = kernel.journal.database
    if names := [name for name, flow in kernel.config.flows.items() if getattr(flow, "id_field", None)]:
        for tenant in [wanted.tenant] if wanted.tenant else [None, *islice(queries.tenants(database), MAX_TENANTS)]:
            for name in names:
                key = request_key(kernel, name, Actor("search", tenant), request_id)
                if queries.requests(database, key):
                    yield from queries.requested(database, wanted, key)


def _mentioning(kernel: Kernel, wanted: RunFilter, words: list[str], before: str | None) -> Iterator[str]:
    as_stored = [to_json(word).decode()[1:-1] for word in words]
    rows = search_index.texts(kernel.journal.database, words, wanted, before, newest=NEWEST)
    for run, name, actor, *contents in rows:
        # Most runs are passed over unparsed.
        raw = f"{to_json([name, actor]).decode()} {contents[0] or ''} {contents[1] or ''}".casefold()
        if all(word in raw for word in as_stored):
            # One that cannot be parsed is a match, so that whoever reads it next says that it is damaged.
            text = " ".join(words)
            with suppress(StoreError), reading(run):
                parsed = [from_json(content, allow_partial="trailing-strings") for content in contents if content]
                text = " ".join(search_index.searched(name, actor, parsed)).casefold()
            if all(word in text for word in words):
                yield run


def summary(kernel: Kernel, run: str, *, with_input: bool = False) -> str:
    """What a run was asked, in a line: its goal, or else the values of its input. Empty once it is pruned."""
    asked = None
    # A list names its damaged runs elsewhere.
    with suppress(StoreError), reading(run):
        started = kernel.journal.event(run, 1).view(Started)
        # A standalone approval's input is only a digest, and of a sign-off's arguments only the files say anything.
        args = started.view(ApprovalRequest).args
        asked = started.goal or (isinstance(args, dict) and args.get("files", args)) or started.input
        if with_input and started.goal:
            asked = [started.input, started.goal]
    # A bare true or false says nothing without its field's name.
    said = (one for one in values(asked) if one not in ("", "True", "False"))
    return " · ".join(" ".join(value[:MAX_SEARCH_LENGTH].split()) for value in islice(said, 8))
