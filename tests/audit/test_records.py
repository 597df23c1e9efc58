import json
import logging
from datetime import UTC, date, datetime

import pytest

from checkrein import Actor, Harness, InputError, NotAllowed
from checkrein.journal import queries
from checkrein.testing import Clock

from support.projects import ANA, BO, answer, request, says

ACME, GLOBEX = Actor("ana", tenant="acme"), Actor("bo", tenant="globex")
TOKENS = {"input": 100, "output": 10, "cache_read": 1000, "cache_write": 0}


@pytest.fixture
def harness(project):
    price = "price = { input = 3, output = 15, cache_read = 0.3 }"
    return project.decision(says(answer(), tokens=TOKENS), model=price).load()


def decide(harness, actor=ANA, environment="staging"):
    return harness.decide_sync("infra", request(environment=environment), actor=actor)


def test_runs_are_listed_oldest_first_as_they_were_returned(project, harness):
    results = [decide(harness), decide(harness, environment="production")]
    harness.off_sync("infra", actor=BO)
    assert project.cli("runs", "--json").lines == [result.to_json() for result in results]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"status": "waiting"}, [1, 3]),
        ({"last": 3}, [2, 3, 4]),
        ({"status": "done", "last": 2}, [2, 4]),
        ({"name": "infra", "last": 9}, [0, 1, 2, 3, 4]),
        ({"name": "' OR 1=1 --"}, []),
    ],
)
def test_runs_are_filtered_across_pages(harness, monkeypatch, filters, expected):
    monkeypatch.setattr(queries, "PAGE", 2)
    ids = [decide(harness, environment="production" if n % 2 else "staging").run for n in range(5)]
    assert [ids.index(found.run) for found in harness.runs_sync(**filters)] == expected


@pytest.mark.parametrize("last", [0, -1])
def test_last_counts_from_one(harness, last):
    with pytest.raises(InputError, match="last must be 1 or more"):
        harness.runs_sync(last=last)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (("runs", "--status", "wating"), "waiting"),
        (("costs", "--by", "modle"), "model"),
        (("show", "../journal.db"), "checkrein runs"),
        (("show", "0" * 20), "checkrein runs"),
        (("receipts", ""), "checkrein runs"),
        (("audit", "export", "../x"), "checkrein runs"),
    ],
)
def test_a_wrong_word_gets_advice(project, harness, words, advice):
    decide(harness)
    ran = project.cli(*words)
    assert (ran.code, ran.out) == (2, "")
    assert advice in ran.err


@pytest.mark.parametrize("command", ["runs", "costs", "receipts"])
def test_an_empty_journal_reads_as_empty(project, command):
    ran = project.decision().cli(command, "--json")
    assert (ran.code, ran.out) == (0, "")


def test_show_takes_an_id_as_it_was_pasted_and_prints_content_as_text(project, harness):
    run = harness.decide_sync("infra", request(what="[bold]wipe\x1b[2J"), actor=ANA).run
    ran = project.cli("show", f" {run.upper()} ")
    assert ran.code == 0
    assert "[bold]wipe" in ran.out
    assert "\x1b" not in ran.out
    assert "Signatures hold" in ran.out


def test_costs_add_up_by_any_group(project, harness):
    harness = Harness(harness.config, clock=(clock := Clock(datetime(2025, 3, 1, 12, tzinfo=UTC))))
    decide(harness, ACME)
    clock.advance("1d")
    decide(harness, ACME)
    decide(harness)

    def costs(by, **more):
        return [(getattr(cost, by), cost.calls, float(cost.cost_usd)) for cost in harness.costs_sync(by=by, **more)]

    assert costs("day") == [("2025-03-01", 1, 0.00075), ("2025-03-02", 2, 0.0015)]
    assert costs("tenant") == [(None, 1, 0.00075), ("acme", 2, 0.0015)]
    assert costs("flow", since=date(2025, 3, 2)) == [("infra", 2, 0.0015)]
    assert project.cli("costs", "--json").one["tokens"] == {bucket: 3 * n for bucket, n in TOKENS.items()}


def test_the_host_log_gets_the_same_receipts_as_an_export(project, harness, caplog):
    with caplog.at_level(logging.INFO, "checkrein.receipts"):
        run = decide(harness).run
    logged = list(map(json.loads, caplog.messages))
    assert [receipt["kind"] for receipt in logged] == ["started", "asked", "answered", "ruled", "stopped"]
    assert logged == project.cli("receipts", run, "--json").lines


def test_a_tenant_reads_only_its_own(project, harness):
    own = decide(harness, ACME, "production").run
    decide(harness, GLOBEX, "production")
    decide(harness)
    for words in (["runs"], ["receipts"], ["approvals"], ["audit", "export"]):
        assert {line["run"] for line in project.cli(*words, "--tenant", "acme", "--json").lines} == {own}
    assert [(cost.tenant, cost.calls) for cost in harness.costs_sync(actor=ACME, by="tenant")] == [("acme", 1)]
    assert harness.policy_replay_sync(actor=ACME).judged == 1


@pytest.mark.parametrize("owner", [GLOBEX, ANA])
@pytest.mark.parametrize("words", [["show"], ["receipts"], ["audit", "export"]])
def test_a_run_of_others_looks_to_a_tenant_like_none(project, harness, owner, words):
    ran = project.cli(*words, decide(harness, owner).run, "--tenant", "acme")
    assert (ran.code, ran.out) == (2, "")
    assert "there is no run" in ran.err


def test_a_tenant_prunes_only_its_own(harness):
    own, other = decide(harness, ACME).run, decide(harness, GLOBEX).run
    assert harness.audit_prune_sync(actor=ACME, older_than="0s") == [own]
    assert harness.show_sync(other)["request"] == request()


@pytest.mark.parametrize("verb", ["audit_verify_sync", "audit_checkpoint_sync"])
def test_a_tenant_learns_no_run_ids_from_an_audit_of_the_whole(harness, verb):
    with pytest.raises(NotAllowed, match="as a whole"):
        getattr(harness, verb)(actor=ACME)
