"""Finding runs, approvals, switches and spend."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from checkrein.journal import db_locks
from checkrein.journal.database import Database, WriteConflict
from checkrein.journal.derived import Table
from checkrein.journal.transaction import Transaction

PAGE = 500
_SWITCHES = "SELECT name, actor, at FROM switches"
SPEND_GROUPS = ("day", "flow", "tenant", "model", "cycle", "task", "role")
_SPEND_SUMS = ("calls", "unpriced", "cost", "input", "output", "cache_read", "cache_write")
ADMIN_FLOW = "upkeep"
"""The flow of the runs that record a switch or the like, rather than a model's work."""
_ADMIN_RUNS = f"SELECT COUNT(*) FROM runs WHERE name = :name AND flow = '{ADMIN_FLOW}'"
REQUESTS = Table("requests", ("id", "version"), ("given", "checked", "run"), in_baseline=True)


class Switch(NamedTuple):
    """Something that is off, with who switched it off and when."""

    name: str
    actor: str
    at: str


class RequestVersion(NamedTuple):
    """One version of a request that has an id of its own. Only blinded digests are kept."""

    version: int
    given: str
    checked: str
    run: str


def switches(database: Database) -> dict[str, Switch]:
    """What is off."""
    return _by_name(database.rows(_SWITCHES))


def check_switches(tx: Transaction, check: Callable[[dict[str, Switch]], None]) -> None:
    """`check` is given what is off, which holds until the commit. It raises to refuse that."""
    tx.locks.append(db_locks.READING_SWITCHES)
    tx.read(_SWITCHES, lambda rows, _: check(_by_name(rows)))


def _by_name(rows: list[Any]) -> dict[str, Switch]:
    return {row[0]: Switch(*row) for row in rows}


def requests(database: Database, key: str) -> list[RequestVersion]:
    """Newest first."""
    sql = "SELECT version, given, checked, run FROM requests WHERE id = :key ORDER BY version DESC"
    return [RequestVersion(*row) for row in database.rows(sql, key=key)]


def claim_requests(tx: Transaction, claims: dict[str, RequestVersion]) -> None:
    """`tx` is the commit of some events, which carry the rows."""
    for key, request in sorted(claims.items()):
        REQUESTS.record(tx, REQUESTS.put(id=key, **request._asdict()))


def release_requests(tx: Transaction, key: str, versions: Iterable[RequestVersion]) -> None:
    for one in versions:
        REQUESTS.record(tx, REQUESTS.remove(id=key, version=one.version, given=one.given, run=one.run))


def require_no_request(tx: Transaction, key: str) -> None:
    """The commit raises WriteConflict if any version of this key is taken."""

    def refuse(rows: list[Any], _: object) -> None:
        if rows:
            raise WriteConflict

    tx.read("SELECT version FROM requests WHERE id = :key", refuse, key=key)


def count_admin_runs(database: Database, name: str) -> int:
    return int(database.rows(_ADMIN_RUNS, name=name)[0][0])


def require_turn(tx: Transaction, name: str, turn: int) -> None:
    """The commit raises WriteConflict unless it starts administrative run number `turn` of this name."""

    def refuse(rows: list[Any], _: object) -> None:
        if rows[0][0] + 1 != turn:
            raise WriteConflict

    tx.locks.append(db_locks.named(f"turn of {name}"))
    tx.read(_ADMIN_RUNS, refuse, name=name)


def _where(conditions: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Each condition has one `?`, and counts only where its value is given."""
    given = [(sql, value) for sql, value in conditions.items() if value is not None]
    clause = " AND ".join(sql.replace("?", f":v{n}") for n, (sql, _) in enumerate(given))
    return clause or "1 = 1", {f"v{n}": value for n, (_, value) in enumerate(given)}


class RunFilter(NamedTuple):
    """Which runs. What is None does not matter."""

    tenant: str | None
    name: str | None = None
    status: str | None = None
    requester: str | None = None
    parent: str | None = None
    top_level: bool = False
    admin: bool = False
    flow: str | None = None
    """The kind."""
    since: str | None = None
    """A stamp, at or after which something happened in the run."""

    def where(self, more: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        where, values = _where(
            {
                "tenant = ?": self.tenant,
                "name = ?": self.name,
                "status = ?": self.status,
                "actor = ?": self.requester,
                "parent = ?": self.parent,
                "flow = ?": self.flow,
                "changed_at >= ?": self.since,
                "flow != ?": None if self.admin else ADMIN_FLOW,
            }
            | more
        )
        return where + " AND parent IS NULL" * self.top_level, values


def run_ids(
    database: Database,
    *,
    before: str | None = None,
    prefix: str | None = None,
    newest_first: bool = False,
    **among: Any,
) -> Iterator[str]:
    """`among` has the fields of `RunFilter`."""
    # No id has a letter after v.
    low, high = prefix, min(filter(None, (before, prefix and f"{prefix}w")), default=None)
    while True:
        where, values = RunFilter(**among).where({"runs.run >= ?": low, "runs.run < ?": high})
        order = "DESC" if newest_first else "ASC"
        page = database.rows(f"SELECT run FROM runs WHERE {where} ORDER BY run {order} LIMIT {PAGE}", **values)
        yield from (run for (run,) in page)
        if len(page) < PAGE:
            return
        low, high = (low, page[-1][0]) if newest_first else (f"{page[-1][0]}0", high)


def requested(database: Database, among: RunFilter, key: str) -> list[str]:
    """The runs of one request, pruned or not."""
    where, values = among.where({"run IN (SELECT run FROM requests WHERE id = ?)": key})
    return [run for (run,) in database.rows(f"SELECT run FROM runs WHERE {where}", **values)]


def tenants(database: Database) -> Iterator[str]:
    """One look into the index for each, however many runs they have."""
    last = ""
    while rows := database.rows("SELECT tenant FROM runs WHERE tenant > :last ORDER BY tenant LIMIT 1", last=last):
        yield (last := rows[0][0])


def open_approvals(
    database: Database, tenant: str | None, after: tuple[str, str] = ("", "")
) -> Iterator[tuple[str, str]]:
    """Ids with their runs, oldest first. `after` is a time of opening and an id."""
    where, values = _where({"tenant = ?": tenant})
    sql = f"""SELECT opened_at, id, run FROM approvals WHERE {where} AND (opened_at, id) > (:at, :id)
        ORDER BY opened_at, id LIMIT {PAGE}"""
    while True:
        page = database.rows(sql, at=after[0], id=after[1], **values)
        yield from ((id, run) for _, id, run in page)
        if len(page) < PAGE:
            return
        after = page[-1][:2]


def try_writing(tx: Transaction) -> None:
    """It changes nothing, and fails where a write would."""
    tx.write("UPDATE events SET seq = seq WHERE 1 = 0")


def status(database: Database, run: str) -> str | None:
    return next((found for (found,) in database.rows("SELECT status FROM runs WHERE run = :run", run=run)), None)


def require_not_cancelled(tx: Transaction, run: str) -> None:
    """The commit raises WriteConflict if this run is cancelled."""

    def refuse(rows: list[Any], _: object) -> None:
        if rows:
            raise WriteConflict

    tx.locks.append(db_locks.run(run))
    tx.read("SELECT 1 FROM runs WHERE run = :run AND status = 'cancelled'", refuse, run=run)


def is_on_record(database: Database, run: str) -> bool:
    return bool(database.rows("SELECT 1 FROM runs WHERE run = :run", run=run))


def was_resumed(database: Database, run: str, after: int) -> bool:
    sql = "SELECT 1 FROM events WHERE run = :run AND seq > :after AND kind = 'resumed'"
    return bool(database.rows(sql, run=run, after=after))


def has_grown(database: Database, run: str, after: int) -> bool:
    return bool(database.rows("SELECT 1 FROM events WHERE run = :run AND seq = :next", run=run, next=after + 1))


def is_open(database: Database, approval: str) -> bool:
    return bool(database.rows("SELECT 1 FROM approvals WHERE id = :id", id=approval))


def is_parked(database: Database, wait: str) -> bool:
    return bool(database.rows("SELECT 1 FROM parked WHERE id = :id", id=wait))


def overdue(database: Database, now: str) -> list[str]:
    """Runs with an approval or a wait whose time is up."""
    # With DISTINCT, SQLite reads every open approval in the order of runs.
    sql = "SELECT run FROM approvals WHERE expires <= :now UNION ALL SELECT run FROM parked WHERE expires <= :now"
    return sorted({run for (run,) in database.rows(sql, now=now)})


def overdue_calls(database: Database, now: str) -> list[str]:
    return [run for (run,) in database.rows("SELECT DISTINCT run FROM reservations WHERE deadline <= :now", now=now)]


def no_longer_needed(database: Database, now: str, most: int | None) -> list[str]:
    """Runs that keep content only while it is needed, and whose time is up."""
    sql = "SELECT run FROM runs WHERE keep_until <= :now ORDER BY keep_until" + (f" LIMIT {most}" if most else "")
    return [run for (run,) in database.rows(sql, now=now)]


def checked_in(database: Database, inputs: str) -> str | None:
    """The run in which a gate last checked these inputs."""
    return next((run for (run,) in database.rows("SELECT run FROM checks WHERE inputs = :key", key=inputs)), None)


def grant_is_open(database: Database, run: str) -> bool:
    return bool(database.rows("SELECT 1 FROM grants WHERE run = :run", run=run))


def other_grants(database: Database, run: str, subject: str) -> list[str]:
    """The runs, apart from this one, with an open grant on the subject."""
    sql = "SELECT run FROM grants WHERE subject = :subject AND run != :run ORDER BY run"
    return [other for (other,) in database.rows(sql, subject=subject, run=run)]


def prunable(database: Database, before: str, tenant: str | None) -> list[str]:
    """Finished runs that have not changed since `before`. A request that can still be amended is unfinished."""
    where, values = _where({"tenant = ?": tenant, "changed_at <= ?": before, "flow != ?": ADMIN_FLOW})
    sql = f"""SELECT run FROM runs WHERE {where} AND pruned_at IS NULL AND keep_until IS NULL
        AND status NOT IN ('running', 'waiting')
        AND (status != 'needs_info' OR run NOT IN (SELECT run FROM requests AS r WHERE NOT EXISTS
        (SELECT 1 FROM requests WHERE id = r.id AND version > r.version))) ORDER BY run"""
    return [run for (run,) in database.rows(sql, **values)]


def waiting_chats(database: Database, name: str, before: str, tenant: str | None) -> list[str]:
    """An agent's conversations that have been waiting since `before`."""
    where, values = _where({"tenant = ?": tenant, "name = ?": name, "changed_at <= ?": before})
    sql = f"""SELECT run FROM runs WHERE {where} AND status = 'waiting' AND parent IS NULL
        AND EXISTS (SELECT 1 FROM events WHERE events.run = runs.run AND events.seq = 1 AND facts LIKE :chat)"""
    return [run for (run,) in database.rows(sql, chat='%"chat":true%', **values)]


def unpruned_of(database: Database, actor: str, tenant: str | None) -> dict[str | None, list[str]]:
    """The runs of everyone with this id that still have content, by tenant. Each comes before those below it."""
    where, values = _where({"tenant = ?": tenant, "actor = ?": actor, "flow != ?": ADMIN_FLOW})
    sql = f"SELECT tenant, run, pruned_at FROM runs WHERE {where} ORDER BY parent IS NOT NULL, started_at"
    found: dict[str | None, list[str]] = {}
    for owner, run, pruned_at in database.rows(sql, **values):
        found.setdefault(owner, []).extend(() if pruned_at else [run])
    return found


def spend(database: Database, by: Sequence[str], tenant: str | None, since: str | None) -> list[dict[str, Any]]:
    groups = [column for column in SPEND_GROUPS if column in by]
    where, values = _where({"tenant = ?": tenant, "day >= ?": since})
    columns = ", ".join([*groups, *(f"SUM({column})" for column in _SPEND_SUMS)])
    grouping = f"GROUP BY {', '.join(groups)} ORDER BY {', '.join(groups)}" if groups else ""
    rows = database.rows(f"SELECT {columns} FROM spend WHERE {where} {grouping}", **values)
    return [
        dict(zip(groups, row, strict=False))
        | {column: int(total or 0) for column, total in zip(_SPEND_SUMS, row[len(groups) :], strict=True)}
        for row in rows
    ]


def runs_with_fact(database: Database, among: RunFilter, fact: str, value: str) -> list[str]:
    """Those in which an event has this fact, oldest first. Only the events of the runs `among` are read."""
    where, values = among.where({})
    has_it = "EXISTS (SELECT 1 FROM events WHERE events.run = runs.run AND events.facts LIKE :fact)"
    sql = f"SELECT run FROM runs WHERE {where} AND {has_it} ORDER BY run"
    return [run for (run,) in database.rows(sql, fact=f'%"{fact}":"{value}"%', **values)]


def guard_sessions(database: Database, tenant: str | None, since: str | None) -> list[tuple[str, str | None]]:
    """The days on which an outside agent's sessions began, each with a tenant."""
    # With a bare tenant, SQLite would read all of that tenant's runs instead of the index of sessions.
    where, values = _where({"COALESCE(tenant, '') = ?": tenant, "changed_at >= ?": since or ""})
    sql = f"SELECT DISTINCT SUBSTR(started_at, 1, 10), tenant FROM runs WHERE flow = 'guard' AND {where} ORDER BY 1"
    return [(day, tenant) for day, tenant in database.rows(sql, **values)]


def due(database: Database) -> dict[str, list[str]]:
    """Runs that can go on, oldest first, each with those of its waits that are over."""
    sql = """SELECT run, what FROM waits WHERE NOT EXISTS (SELECT 1 FROM approvals WHERE id = waits.what)
        AND NOT EXISTS (SELECT 1 FROM parked WHERE id = waits.what) ORDER BY run"""
    found: dict[str, list[str]] = {}
    for run, what in database.rows(sql):
        found.setdefault(run, []).append(what)
    return found


class RunWait(NamedTuple):
    """One thing that a run has been waiting for."""

    what: str
    run: str | None
    """The run that holds its approval or its parked call, or None once it is over."""
    until: str | None


def waits_of(database: Database, run: str) -> list[RunWait]:
    sql = """SELECT what, COALESCE(a.run, p.run), COALESCE(a.expires, p.expires) FROM waits
        LEFT JOIN approvals AS a ON a.id = what LEFT JOIN parked AS p ON p.id = what WHERE waits.run = :run"""
    return [RunWait(*row) for row in database.rows(sql, run=run)]


def forget_waits(tx: Transaction, run: str, waits: list[str]) -> None:
    """Unless the run has been queued again since, when its row is all that says so."""
    sql = """DELETE FROM waits WHERE run = :run AND what = :what
        AND NOT EXISTS (SELECT 1 FROM runs WHERE run = :run AND status = 'running')"""
    tx.locks.append(db_locks.run(run))
    for what in waits:
        tx.write(sql, run=run, what=what)


def interrupted(database: Database, flows: Collection[str]) -> list[str]:
    """Runs of these kinds of flow, and accepted suggestions, that were under way. Some may be alive elsewhere."""
    sql = """SELECT run, flow, EXISTS (SELECT 1 FROM events WHERE events.run = runs.run AND kind = 'accepted')
        FROM runs WHERE status = 'running' AND parent IS NULL ORDER BY run"""
    return [run for run, flow, accepted in database.rows(sql) if flow in flows or accepted]
