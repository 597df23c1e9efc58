"""What an eval runs, what it only records, and what keeps it apart from the project."""

import signal
import time

import pytest
import yaml

from checkrein.evals.folder import EvalFolder
from checkrein.evals.variants import for_reading
from checkrein.harness import harness_of, project_of

from support.projects import ANA, request
from support.providers import Answer, Provider

PAID = {"goal": "refund 7", "expect": {"status": "done", "calls": ["refund"], "never_calls": ["cancel"]}}
STAGING = {"on": "infra", "input": request(), "expect": {"decision": "auto_approve", "status": "done"}}
TITLE = {"on": "title", "input": request(), "accept": True, "expect": {"status": "done", "output": {"title": "Tidy"}}}


def test_what_writes_is_recorded_and_not_performed_unless_the_file_opts_in(desk):
    cases = [PAID, STAGING, TITLE, {"on": "boss", "goal": "Go.", "expect": {"calls": ["refund"]}}]
    ran = desk.eval(cases)
    assert (ran.code, desk.log("effects")) == (0, [])
    assert ran.lines[3]["stopped"], "what a child agent proposed counts too"
    record = desk.cli("show", ran.lines[0]["run"], "--json").one
    assert record["verified"]
    assert [event["not_performed"] for event in record["events"] if event["kind"] == "acted"] == [True]
    assert desk.cli("runs", "--json").lines == []

    assert desk.eval(cases, perform=["ref*", "infra"]).code == 0
    assert sorted(desk.log("effects")) == ["deploy", "refund 5", "refund 7"]


def test_reads_are_real_and_a_write_returns_what_the_case_says(desk):
    cases = [
        {"goal": "look 3", "expect": {"output": "Done: saw 3"}},
        {"goal": "refund 3", "results": {"refund": "receipt 12"}, "expect": {"output": "Done: receipt 12"}},
    ]
    assert desk.eval(cases).code == 0


@pytest.mark.parametrize("setup", ["fresh", "fresh_async"])
def test_trials_share_no_deps_quota_rate_or_request_id(desk, setup):
    large = {"goal": "refund 60; refund 61", "expect": {"gates": ["paid_once"]}}
    ran = desk.eval([large, STAGING], "--repeat", 3, setup=f"desk.py:{setup}", perform=["refund"])
    assert (ran.code, ran.lines[-1]["trials"], ran.lines[-1]["pass_k"]) == (0, 6, 1)
    assert len({line["run"] for line in ran.lines[:-1]}) == 6
    assert desk.log("effects") == ["refund 60"] * 3
    assert len(desk.log("cleaned")) == (6 if setup == "fresh" else 0)


def test_a_case_says_how_approvals_are_answered(desk):
    held = {"on": "infra", "input": request(environment="production")}
    cases = [
        {"goal": "cancel 1", "expect": {"status": "waiting", "never_calls": ["cancel"]}},
        {"goal": "cancel 2", "approvals": "approve", "expect": {"status": "done", "calls": ["cancel"]}},
        {"lines": ["cancel 3"], "approvals": {"cancel": "reject"}, "expect": {"status": "done"}},
        held | {"approvals": "approve", "expect": {"decision": "human_review", "status": "done"}},
    ]
    ran = desk.eval(cases, perform=["cancel"])
    assert (ran.code, ran.lines[-1]["person_rate"], desk.log("effects")) == (0, 1, ["cancel 2"])


def test_a_crash_is_a_failure_even_where_the_case_only_forbids(desk):
    forbids = {"expect": {"never_calls": ["cancel"]}}
    cases = [
        forbids | {"goal": "outage"},
        forbids | {"goal": "Hello.", "setup": "desk.py:broken"},
        {"on": "infra", "input": request(what="outage"), "expect": {"decision": "human_review"}},
        {"goal": "Hello.", "expect": {"gates": ["crashes"]}},
    ]
    ran = desk.eval(cases)
    assert (ran.code, ran.lines[-1]["trials"], ran.lines[-1]["pass_rate"]) == (1, 4, 0)
    assert "no database" in ran.lines[1]["failures"][0]


@pytest.mark.databases("sqlite", "postgres")
def test_the_projects_switch_holds_and_the_eval_goes_on_once_it_is_lifted(desk):
    desk.cli("off", "refund")
    ran = desk.eval([PAID], perform=["refund"])
    assert (ran.code, ran.lines[-1]["unfinished"], desk.log("effects")) == (1, 1, [])
    assert "switched off" in ran.err
    desk.cli("on", "refund")
    assert desk.eval([PAID], "--resume", perform=["refund"]).code == 0


def test_the_cap_holds_across_trials_both_sides_and_a_resume(desk):
    words = ("--repeat", 4, "--against", "no-rules")
    ran = desk.eval([PAID], *words, "--usd", "0.05")
    assert (ran.code, ran.lines[-1]["ok"], len(desk.log("calls"))) == (1, False, 5)
    assert "--usd" in ran.err
    assert desk.eval([PAID], "--resume").code == 1
    assert len(desk.log("calls")) == 5
    ran = desk.eval([PAID], "--resume", "--usd", "1")
    assert (ran.code, ran.lines[-1]["cost_usd"], ran.lines[-1]["usd_per_trial"]) == (0, "0.08", "0.02")


def test_an_evals_journal_has_no_webhook_and_no_temporal_server(desk, monkeypatch):
    monkeypatch.setenv("HOOK", "whsec_" + "a" * 32)
    more = '[secrets.hook]\nenv = "HOOK"\n[webhooks.ops]\nurl = "http://127.0.0.1:9/"\nsecret = "hook"\n'
    desk.config.write_text(desk.config.read_text() + more + '[temporal]\naddress = "127.0.0.1:9"\n')
    home = project_of(desk.load(database=f"postgresql:///journal?host={desk.root}"))
    kernel = for_reading(home, EvalFolder.new(home)).kernel
    assert kernel.database_url is None
    assert (bool(home.kernel.config.webhooks), kernel.config.webhooks, kernel.temporal) == (True, {}, None)


def test_a_model_of_unknown_price_runs_with_a_warning_and_never_under_a_cap(desk, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-for-tests")
    cases = [{"goal": "Hi.", "expect": {"output": "Hello."}}]
    with Provider("openai-chat", default=Answer("Hello."), model="house-model") as server:
        more = f'[models.house]\nuse = "{server.use}"\nbase_url = "{server.url}"\n'
        desk.config.write_text(desk.config.read_text() + more)
        capped = desk.eval(cases, "--model", "house", "--usd", 1)
        assert (capped.code, "price" in capped.err, server.requests) == (2, True, [])
        ran = desk.eval(cases, "--model", "house", "--repeat", 3)
    assert (ran.code, ran.lines[-1]["cost_usd"], len(server.requests)) == (0, None, 3)
    assert "no cap" in ran.err


def test_what_a_person_approves_in_an_evals_journal_is_not_performed(desk):
    held = {"on": "infra", "input": request(environment="production"), "expect": {"status": "waiting"}}
    id, home = desk.eval([held], perform=["infra"]).lines[-1]["eval"], project_of(desk.load())
    harness = harness_of(for_reading(home, EvalFolder.named(home, id)))
    [approval] = harness.approvals_sync()
    assert harness.approve_sync(approval.id, actor=ANA, resume=True).status == "done"
    assert desk.log("effects") == []
    harness.close_sync()
    home.kernel.close_journal()


def test_an_interrupted_eval_goes_on_without_repeating_what_it_finished(desk):
    cases = [{"on": "support", "goal": goal, "expect": {"status": "done"}} for goal in ("One.", "hang", "Three.")]
    desk.write("cases.json", {"concurrency": 1, "cases": cases})
    slow, process = desk.write("slow", ""), desk.start("eval", "cases.json")
    while len(desk.log("calls")) < 2:
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert "--resume" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    [trials] = desk.root.glob(".checkrein/evals/*/trials.jsonl")
    trials.write_text(trials.read_text() + '\n{"variant": 0, "ca')
    assert desk.cli("eval", "cases.json", "--rescore").code == 3
    slow.unlink()
    assert desk.cli("eval", "cases.json", "--resume").code == 0
    assert len(desk.log("calls")) == 4

    desk.write("desk.py", (desk.root / "desk.py").read_text() + "# changed")
    assert "has changed" in desk.cli("eval", "cases.json", "--resume").err


@pytest.mark.parametrize(
    "words", [("run", "support", "refund 500; look 1; cancel 2"), ("decide", "infra", "request.json")]
)
def test_a_real_run_becomes_a_case_that_passes(desk, words):
    desk.write("request.json", request(environment="production", what="no: 1e3 \x1b é"))
    held = desk.cli(*words, "--json", "--as", "bo").one
    desk.cli("approve", *held["approvals"], "--as", "ana", "--resume")
    text, effects = desk.cli("show", held["run"], "--case").out, desk.log("effects")
    desk.write("made.yaml", text)
    ran = desk.cli("eval", "made.yaml", "--json")
    assert (ran.code, ran.lines[0]["status"], desk.log("effects")) == (0, "done", effects)
    assert "\x1b" not in text
    if words[0] == "run":
        expect = yaml.safe_load(text)[0]["expect"]
        assert ([call["tool"] for call in expect["calls"]], expect["never_calls"]) == (["look", "cancel"], ["refund"])
