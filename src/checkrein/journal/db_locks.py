"""Locks that last until a transaction ends, for a writer that acts on what it has read.

They are taken in this order: a run, the switch, a name, then capped accounts (in `budget.py`).
"""

from hashlib import sha256

from checkrein.journal.database import Transaction


def run(tx: Transaction, run: str) -> None:
    """Its first event stands for it, since other runs' commits change its row in `runs`."""
    tx.lock("SELECT 1 FROM events WHERE run = :run AND seq = 1 FOR UPDATE", run=run)


def reading_switches(tx: Transaction) -> None:
    """Readers never wait for each other."""
    tx.lock("LOCK TABLE switches IN ROW SHARE MODE")


def moving_switches(tx: Transaction) -> None:
    """Waits for each call that saw the switch as it was, so that none is recorded afterwards."""
    tx.lock("LOCK TABLE switches IN EXCLUSIVE MODE")


def named(tx: Transaction, name: str) -> None:
    """For what may have no row yet. An update that matches nothing still locks."""
    sql = "INSERT INTO latches VALUES (:name) ON CONFLICT (name) DO UPDATE SET name = :name WHERE false"
    tx.lock(sql, name=sha256(name.encode()).hexdigest())
