"""What makes a search take no longer in a large journal than in a small one.

`search_terms` lists the runs in which a person acted, a rule applied, or a word stood in a person's reason.
`runs.words` holds a short run's text, so that a search for other words need not read its events.
Pruning removes what came from content. Both are part of the stored format.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any, Literal

from checkrein.core.events import Acted, Answered, Event, Pruned, Ruled, Started
from checkrein.core.state import State
from checkrein.core.values import to_text
from checkrein.journal.database import Database
from checkrein.journal.queries import RunFilter
from checkrein.journal.transaction import Transaction

ADD = "INSERT INTO search_terms VALUES (:term, :run, :prunable) ON CONFLICT DO NOTHING"
PAGE = 64
MAX_COPIED_LENGTH = 800
"""A longer text would slow every other use of the table of runs."""
MAX_TEXT_LENGTH = 8000
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Japanese and Chinese put no space between words, so each character counts as one."""
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_NOT_BY_A_PERSON = (Started, Answered, Acted, Pruned)
"""`runs.actor` has who started a run, and whoever prunes a journal has had no part in its runs."""


def term(kind: Literal["person", "rule", "word"], text: str) -> int:
    """A digest, since a database can keep copies of an index's keys after their rows are deleted."""
    return int.from_bytes(sha256(f"{kind} {text.casefold()}".encode(errors="replace")).digest()[:8], signed=True)


def word_terms(text: str) -> set[int]:
    return {term("word", word) for word in set(_WORD.findall(text.casefold()))}


def rows_of(run: str, event: Event) -> Iterator[dict[str, Any]]:
    """The values for `ADD`."""
    if isinstance(event, Ruled):
        for rule in (*event.rules, *event.allowed):
            yield {"term": term("rule", rule), "run": run, "prunable": 0}
    elif "actor" in event.facts and not isinstance(event, _NOT_BY_A_PERSON):
        yield {"term": term("person", event.facts["actor"]), "run": run, "prunable": 0}
        for word in word_terms(str(event.content.get("reason") or "")[:MAX_TEXT_LENGTH]):
            yield {"term": word, "run": run, "prunable": 1}


def follow(tx: Transaction, state: State, event: Event) -> None:
    if isinstance(event, Pruned):
        tx.write("DELETE FROM search_terms WHERE run = :run AND prunable = 1", run=state.run)
    for row in rows_of(state.run, event):
        tx.write(ADD, **row)


def values(value: Any) -> Iterator[str]:
    """Those of a JSON value, without the names of its fields."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from values(item)
    elif value is not None:
        yield str(value)


def searched(name: str, actor: str, contents: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """The text in which words are sought, given the content of a run's first and last events."""
    return values([name, actor, *[one[key] for one in contents for key in ("goal", "input", "reason") if key in one]])


def words_of(state: State, last: Event) -> str | None:
    """For `runs.words`. None where the text is too long."""
    text = ""
    for value in searched(state.name, state.actor.id, () if state.pruned else (state.started.content, last.content)):
        if len(text) + len(value) > MAX_COPIED_LENGTH:
            return None
        text += f" {value}"
    return to_text(text).casefold().replace("\0", " ")


def runs_with(database: Database, terms: set[int], among: RunFilter, before: str | None) -> Iterator[str]:
    """Those that have every one of the terms, newest first."""
    if not terms:
        return
    rarest, *others = terms if len(terms) == 1 else sorted(terms, key=lambda one: _count(database, one))
    where, given = among.where({})
    # Subqueries that give one value keep either database to this order of work.
    fits = [f"(SELECT 1 FROM search_terms WHERE term = :t{n} AND run = found.run) = 1" for n in range(len(others))]
    fits.append(f"(SELECT 1 FROM runs WHERE run = found.run AND {where}) = 1")
    given |= {f"t{n}": other for n, other in enumerate(others)}
    sql = f"""SELECT run FROM search_terms AS found WHERE term = :term AND run < :before AND {" AND ".join(fits)}
        ORDER BY run DESC LIMIT {PAGE}"""
    while True:
        # No id has a letter after v.
        page = [run for (run,) in database.rows(sql, term=rarest, before=before or "w", **given)]
        yield from page
        if len(page) < PAGE:
            return
        before = page[-1]


def _count(database: Database, term: int) -> int:
    """Up to a few pages, which is enough to tell a rare term from a common one."""
    some = f"SELECT run FROM search_terms WHERE term = :term ORDER BY run LIMIT {PAGE * 8}"
    return int(database.rows(f"SELECT COUNT(*) FROM ({some}) AS few", term=term)[0][0])


def texts(database: Database, words: list[str], among: RunFilter, before: str | None, *, newest: int) -> Iterator[Any]:
    """Of the `newest` runs, those that may hold all these words, newest first.

    Each is its id, its name, its actor, and how the content of its first and its last event begins.
    """
    where, given = among.where({})
    given |= {f"w{n}": "%{}%".format(re.sub("[!%_]", r"!\g<0>", word)) for n, word in enumerate(words)}
    holds = " AND ".join(f"words LIKE :w{n} ESCAPE '!'" for n in range(len(words)))
    content = f"(SELECT SUBSTR(content, 1, {MAX_TEXT_LENGTH}) FROM events WHERE run = recent.run AND seq = %s)"
    sql = f"""SELECT run, name, actor, {content % 1}, {content % "recent.seq"}
        FROM (SELECT run, name, actor, seq, words FROM runs WHERE {where} ORDER BY run DESC LIMIT {newest}) AS recent
        WHERE run < :before AND (words IS NULL OR {holds}) ORDER BY run DESC LIMIT :most"""
    most = PAGE
    while True:
        yield from (page := database.rows(sql, before=before or "w", most=most, **given))
        if len(page) < most:
            return
        before, most = page[-1][0], min(most * 4, PAGE * 16)
