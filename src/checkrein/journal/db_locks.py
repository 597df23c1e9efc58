"""The locks that a transaction takes in order to act on what it reads."""

from hashlib import sha256

from checkrein.journal.transaction import Lock

READING_SWITCHES = Lock(1, "switches", "LOCK TABLE switches IN ROW SHARE MODE", alone=False)
"""Readers never wait for each other."""
MOVING_SWITCHES = Lock(1, "switches", "LOCK TABLE switches IN EXCLUSIVE MODE")
"""Waits for each call that saw the switch as it was, so that none is recorded afterwards."""


def run(run: str) -> Lock:
    """Its first event stands for it, since other runs' commits change its row in `runs`."""
    return Lock(0, run, "SELECT 1 FROM events WHERE run = :name AND seq = 1 FOR UPDATE")


def named(name: str, *, alone: bool = True) -> Lock:
    """For what may have no row yet. An update that matches nothing still locks."""
    sql = "INSERT INTO latches VALUES (:name) ON CONFLICT (name) DO UPDATE SET name = :name WHERE false"
    return Lock(2, sha256(name.encode()).hexdigest(), sql, alone)


def account(account: str) -> Lock:
    sql = (
        "INSERT INTO balances VALUES (:name, 0, 0, 0) ON CONFLICT (account, shard) DO UPDATE SET spent = 0 WHERE false"
    )
    return Lock(3, account, sql, alone=False)
