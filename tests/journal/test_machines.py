"""Four processes with nothing in common but PostgreSQL and a key."""

import json
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest

from checkrein.journal import keys

from support.journals import sql
from support.machines import at_once, machines
from support.projects import BO
from support.servers import until
from support.splits import ANA, Splitter, pieces, task

pytestmark = pytest.mark.databases("postgres")

KEY = keys.generate().decode()
PRICED = '{"main": {"use": app.model, "max_output_tokens": 10, "price": {"input": 0, "output": 1000}}}'
"""Each call may cost a cent."""
DEAR = {"text": json.dumps(pieces()), "tokens": {"output": 10}}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with machines([tmp_path_factory.mktemp("machine") for _ in range(4)]) as started:
        yield started


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, database, fleet):
    # The database is emptied for each test, which a machine that remembers it would refuse.
    for folder in [folder for machine in fleet for folder in Path(machine.process.args[-1]).iterdir()]:
        shutil.rmtree(folder)
    monkeypatch.setenv(keys.VARIABLE, KEY)
    yield (harness := Splitter(tmp_path).open())
    assert harness.audit_verify_sync().ok


def suggesting(times, settings=""):
    return (
        f"[h.suggest_sync('split', task(n), actor=ANA).status for app.lines in [[{DEAR}]]"
        f" for h in [app.open(models={PRICED}, {settings})] for n in range({times})]"
    )


def counted(answers):
    return Counter(status for answer in answers for status in answer)


def test_a_cap_holds_to_the_cent(fleet, here):
    assert counted(at_once(fleet, suggesting(15, "budget={'usd_per_day': '0.37'}"))) == {"suggested": 37, "limit": 23}
    assert [(cost.calls, cost.cost_usd) for cost in here.costs_sync(by=[])] == [(37, "0.37")]


def test_a_cap_that_is_set_later_counts_what_every_machine_spent(fleet):
    assert counted(at_once(fleet, suggesting(5))) == {"suggested": 20}
    assert sql(None, "SELECT COUNT(DISTINCT shard) > 1 FROM balances") == [(True,)]
    assert counted(at_once(fleet, suggesting(2, "budget={'usd_per_day': '0.23'}"))) == {"suggested": 3, "limit": 5}


def test_a_rate_holds(fleet):
    assert counted(at_once(fleet, suggesting(10, "limits={'rate': '21/h'}"))) == {"suggested": 21, "limit": 19}


@pytest.mark.parametrize("grants", [1, 4], ids=["one grant", "rival grants on one subject"])
def test_of_accepts_at_once_one_has_an_effect(fleet, here, grants):
    for subject in range(8):
        given = [here.suggest_sync("split", task(subject), actor=ANA).grant for _ in range(grants)] * (4 // grants)
        lines = [f"[app.open().accept_sync({grant!r}, actor=ANA).status, len(app.applied)]" for grant in given]
        answers = at_once(fleet, lines)
        assert sum(applied for _, applied in answers) == 1, answers


def test_no_call_is_recorded_once_the_switch_is_off(fleet, here):
    until_off = "next(r.status for h in [app.open()] for n in range(10**6)"
    until_off += " if (r := h.suggest_sync('split', task(n), actor=ANA)).status != 'suggested')"
    for machine in fleet:
        machine.begin(until_off)
    until(lambda: sql(None, "SELECT COUNT(*) FROM runs")[0][0] >= 30)
    here.off_sync("split", actor=BO)
    assert [machine.answer() for machine in fleet] == ["off"] * 4
    last = dict(sql(None, "SELECT kind, MAX(rowid) FROM events GROUP BY kind"))
    assert last["asked"] < last["switched"]


def test_a_frozen_process_loses_its_locks_and_commits_nothing(fleet, here):
    here.runs_sync()
    freeze = f"__import__('signal').raise_signal({int(signal.SIGSTOP)})"
    code = (
        "from checkrein.journal import db_locks, transaction, writer\n"
        "tx = transaction.Transaction()\n"
        "tx.locks.append(db_locks.MOVING_SWITCHES)\n"
        "tx.write(\"INSERT INTO switches VALUES ('split', 'ana', '')\")\n"
        f"tx.read('SELECT 1', lambda rows, writes: {freeze})\n"
        "raise writer.commit_together(app.open()._kernel.journal.database, [tx])[0]\n"
    )
    fleet[0].begin(f"exec({code!r})")
    os.waitpid(fleet[0].process.pid, os.WUNTRACED)
    try:
        assert here.off_sync("other", actor=BO).status == "done"
    finally:
        fleet[0].process.send_signal(signal.SIGCONT)
    assert "cannot be used" in fleet[0].answer()
    assert sql(None, "SELECT name FROM switches") == [("other",)]


def test_first_starts_at_once_make_one_journal(fleet, postgres):
    opened = "[(j := app.open()._kernel.journal).keys.signer()[0], j.blind('same')]"
    for _ in range(3):
        answers = at_once(fleet, opened, CHECKREIN_DB=postgres.server.database(migrated=False))
        assert answers == [[keys.Keys(KEY.encode()).signer()[0], answers[0][1]]] * 4


def test_of_first_starts_with_no_key_one_makes_it_and_the_others_say_so(fleet, postgres):
    env = {"CHECKREIN_DB": (url := postgres.server.database()), keys.VARIABLE: ""}
    answers = at_once(fleet, "app.open()._kernel.journal.keys.signer()[0]", **env)
    [key] = [answer for answer in answers if not answer.startswith("error")]
    for machine, answer in zip(fleet, answers, strict=True):
        assert key in answer
        assert (keys.VARIABLE in answer) == (answer != key)
        made = Path(machine.process.args[-1], url.rpartition("/")[2], ".checkrein/keys.pem")
        assert made.exists() == (answer == key)
