import json
import sqlite3
import stat
from contextlib import closing
from hashlib import sha256

import pytest

from checkrein import StoreError
from checkrein.core.values import dumps
from checkrein.testing import Clock

from support.journals import sql, stored
from support.projects import ANA, BO, PRODUCTION_RULE, answer, request, says


def decide(harness, **fields):
    return harness.decide_sync("infra", request(**fields), actor=ANA)


def prune(harness):
    return harness.audit_prune_sync(actor=BO, older_than="0s")


def on_disk(project):
    return stored(project.database.parent)


def test_an_export_tells_the_whole_decision(project):
    harness = project.decision().load()
    held = decide(harness, environment="production", what="öffne 東京")
    harness.approve_sync(held.approvals[0], actor=BO, reason="It is planned.")
    path = project.root / project.cli("audit", "export", "--json").one["file"]
    record = json.loads(path.read_bytes())
    expected = {
        "request": request(environment="production", what="öffne 東京"),
        "answer": answer(),
        "rules": ["production"],
        "recommended": "auto_approve",
        "decision": "human_review",
        "overridden": True,
        "status": "done",
        "decided_by": "bo",
        "started": held.started,
        "verified": True,
    }
    assert {name: record[name] for name in expected} == expected
    assert [(person["answer"], person["reason"]) for person in record["people"]] == [("approved", "It is planned.")]
    assert record["ended"] > record["started"]
    assert record == harness.show_sync(held.run)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_exported_content_matches_the_digests_in_the_receipts(project):
    harness = project.decision().load()
    events = [event for event in harness.show_sync(decide(harness).run)["events"] if event["content"]]
    digests = [sha256(bytes.fromhex(event["salt"]) + dumps(event["content"]).encode()).hexdigest() for event in events]
    assert digests == [receipt["digest"] for receipt in harness.receipts_sync() if receipt["digest"]] != []


@pytest.mark.parametrize(("environment", "decider"), [("staging", "policy"), ("production", None)])
def test_no_person_is_named_where_none_has_decided(project, environment, decider):
    harness = project.decision().load()
    assert harness.show_sync(decide(harness, environment=environment).run)["decided_by"] == decider


def test_the_record_tells_one_configuration_from_another(project):
    harnesses = [project.decision(more=rules).load() for rules in (PRODUCTION_RULE, PRODUCTION_RULE + "# a note", "")]
    first, commented, changed = (harness.show_sync(decide(harness).run)["config_digest"] for harness in harnesses)
    assert first == commented != changed


def test_an_export_has_one_file_for_each_decision_and_no_request_id_becomes_a_path(project):
    harness = project.decision(flow='id_field = "id"').load()
    runs = [decide(harness, id=name).run for name in ("../x", "a/b")]
    harness.off_sync("infra", actor=BO)
    harness.audit_export_sync(project.root / "out" / "deep")
    files = sorted(path for path in (project.root / "out").rglob("*") if path.is_file())
    assert files == [project.root / "out" / "deep" / f"{run}.json" for run in runs]


def test_an_export_to_a_file_says_that_it_cannot_be_written(project):
    decide(project.decision().load())
    ran = project.cli("audit", "export", "--out", "checkrein.toml")
    assert ran.code == 2
    assert "cannot be written" in ran.err


def test_an_export_after_pruning_keeps_what_an_earlier_one_saved(project):
    harness = project.decision().load()
    decide(harness)
    harness.audit_export_sync(project.root / "out")
    prune(harness)
    [path] = harness.audit_export_sync(project.root / "out")
    assert json.loads(path.read_bytes())["request"] == request()


def test_pruned_content_is_gone_from_the_files_and_the_chain_still_verifies(project):
    harness = project.decision(says(answer(reason="zebra")), flow='id_field = "id"').load()
    results = [
        decide(harness, id=f"r{n}", environment="production" if n % 3 else "staging", what="zebra " * (1 + n**2 % 97))
        for n in range(150)
    ]
    decide(harness, id="zebra", what="zebra " * 20_000)
    for result in reversed(results):
        for approval in result.approvals:
            harness.reject_sync(approval, actor=BO, reason="zebra")
    checkpoint, receipts = harness.audit_checkpoint_sync(), harness.receipts_sync()
    assert on_disk(project).count(b"zebra") > 0
    assert len(prune(harness)) == 151
    assert on_disk(project).count(b"zebra") == 0
    assert sql(project, "SELECT COUNT(salt) FROM events") == [(0,)]
    assert harness.audit_verify_sync(checkpoint=checkpoint).ok
    assert [receipt for receipt in harness.receipts_sync() if receipt["kind"] != "pruned"] == receipts


def test_a_pruned_run_keeps_its_facts_and_names_who_pruned_it(project):
    harness = project.decision(flow='id_field = "id"').load()
    run, costs = decide(harness).run, harness.costs_sync()
    assert (prune(harness), prune(harness)) == ([run], [])
    record = harness.show_sync(run)
    assert (record["pruned"], record["verified"], record["decision"]) == (True, True, "auto_approve")
    assert (record["request"], record["answer"], record["events"][-1]["actor"]) == (None, None, "bo")
    assert project.cli("show", run).code == 0
    assert decide(harness).repeat
    assert harness.costs_sync() == costs
    assert harness.policy_replay_sync().not_judged == 1


def test_retention_spares_the_young_and_the_unfinished(project):
    clock = Clock()
    harness = project.decision(more=PRODUCTION_RULE + '[audit]\nretention = "2d"').load(clock=clock)
    old, waiting = decide(harness), decide(harness, environment="production")
    clock.advance("1d")
    decide(harness)
    clock.advance("25h")
    assert harness.audit_prune_sync(actor=BO) == [old.run]
    assert harness.approve_sync(waiting.approvals[0], actor=BO).status == "done"
    assert harness.audit_prune_sync(actor=BO) == []


def test_a_request_that_can_still_be_amended_is_not_pruned(project):
    harness = project.decision(says(answer("request_more_info")), flow='id_field = "id"').load()
    first = decide(harness)
    assert prune(harness) == []
    decide(harness, what="restart the cache at noon")
    assert prune(harness) == [first.run]


@pytest.mark.parametrize("period", [None, "soon", "90", "-1d", "99999999d"])
def test_pruning_needs_a_period_that_it_can_read(project, period):
    run = decide(harness := project.decision().load()).run
    assert project.cli("audit", "prune", *([f"--older-than={period}"] if period else [])).code == 2
    assert not harness.show_sync(run)["pruned"]


def test_a_changed_run_is_kept_as_evidence_and_the_others_are_pruned(project):
    harness = project.decision().load()
    changed = decide(harness).run
    decide(harness, what="zebra")
    sql(project, "UPDATE events SET content = replace(content, 'cache', 'cluster') WHERE run = ?", changed)
    with pytest.raises(StoreError, match=changed):
        prune(harness)
    assert on_disk(project).count(b"zebra") == 0
    assert [finding["run"] for finding in harness.audit_verify_sync().findings] == [changed]


@pytest.mark.databases("sqlite")
def test_pruning_says_so_when_a_reader_keeps_the_content_on_disk(project, monkeypatch):
    monkeypatch.setattr("checkrein.journal.database.TIMEOUT_SECONDS", 0.05)
    decide(harness := project.decision().load(), what="zebra")
    with closing(sqlite3.connect(project.database)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM events").fetchall()
        with pytest.raises(StoreError, match="prune again"):
            prune(harness)
    prune(harness)
    assert on_disk(project).count(b"zebra") == 0


@pytest.mark.parametrize("text", [None, "", "[]", '{"runs": 1}', "[" * 100_000], ids=range(5))
def test_a_file_that_is_no_checkpoint_is_named(project, text):
    if text is not None:
        project.write("pin.json", text)
    ran = project.decision().cli("audit", "verify", "--checkpoint", "pin.json")
    assert ran.code == 2
    assert "pin.json" in ran.err
