import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from support.projects import answer, request, says

RESULT = {"run", "name", "status", "reason", "output", "approvals", "cost_usd", "tokens"}
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e\n  decision    forged [red]x[/nothing]"


def decide(project, value, *words):
    return project.cli("decide", "infra", "-", *words, stdin=json.dumps(value))


@pytest.mark.parametrize(
    ("said", "environment", "code", "status", "decision", "overridden"),
    [
        ("auto_approve", "staging", 0, "done", "auto_approve", False),
        ("auto_approve", " Production", 3, "waiting", "human_review", True),
        ("request_more_info", "staging", 3, "needs_info", "request_more_info", False),
        ("reject", "production", 1, "rejected", "reject", False),
    ],
)
def test_a_decision_gives_its_exit_code_and_fields(project, said, environment, code, status, decision, overridden):
    project.decision(
        says(answer(said), tokens={"input": 1000, "output": 100}), model="price = { input = 3, output = 15 }"
    )
    ran = decide(project, request(environment=environment), "--json")
    result = ran.one
    assert (ran.code, ran.err, result["status"], result["decision"]) == (code, "", status, decision)
    assert (result["recommended"], result["overridden"]) == (said, overridden)
    assert result["rules"] == ([] if environment == "staging" else ["production"])
    assert result.keys() >= RESULT
    assert result["tokens"].keys() == {"input", "output", "cache_read", "cache_write"}
    assert result["cost_usd"] == "0.0045"
    listed = project.cli("runs", "--json")
    assert (listed.code, {key: listed.one[key] for key in RESULT}) == (0, {key: result[key] for key in RESULT})


@pytest.mark.parametrize(
    ("words", "code", "status"),
    [("approve", 0, "done"), ("reject", 0, "rejected"), ("reject --resume", 1, "rejected")],
)
def test_an_answer_exits_0_unless_it_resumes(project, words, code, status):
    held = decide(project.decision(), request(environment="production"), "--json").one
    approval = project.cli("approvals", "--json").one
    assert approval.keys() >= {"id", "run", "tool", "args", "rules", "expires"}
    assert [approval["id"]] == held["approvals"]
    ran = project.cli(*words.split(), approval["id"], "--as", "bo", "--json")
    assert (ran.code, ran.one["status"]) == (code, status)


def test_commands_that_read_exit_0_and_print_json_objects(project):
    run = decide(project.decision(says(answer("reject"))), request(), "--json").one["run"]
    for words in (f"show {run}", "costs", "receipts", "doctor", "policy replay", "audit verify", "audit key"):
        ran = project.cli(*words.split(), "--json", "--config", project.config)
        assert (ran.code, {type(line) for line in ran.lines}) == (0, {dict}), words


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["decide", "infar", "-"], 'did you mean "infra"'),
        (["decide", "infra", "gone.json"], "gone.json: it cannot be read"),
        (["decide", "infra", "."], "it cannot be read"),
        (["decide", "infra", "-"], "standard input: it is empty"),
        (["decide", "infra", "-", "--as", " "], "cannot name an actor"),
        (["decide", "infra"], "FILE"),
        (["show", "../x"], "there is no run"),
        (["show", "a" * 20 + "-1"], "the id of an approval, whose run is " + "a" * 20),
        (["run", "infra", "Hi."], 'of the kind "decision"'),
        (["show", "\udcff"], "there is no run"),
        (["resume", "\udcff"], "there is no run"),
        (["approve", "../x"], "there is no approval"),
        (["approve", "x", "--edit", "gone.json"], "gone.json"),
        (["runs", "--status", "wating"], 'did you mean "waiting"'),
        (["runs", "--config", "x" * 300], "it cannot be read"),
        (["costs", "--by", "colour"], "colour"),
        (["off"], "--all"),
        (["off", "infar"], 'did you mean "infra"'),
        (["audit", "prune", "--older-than", "soon"], "not a duration"),
        (["audit", "verify", "--checkpoint", "request.schema.json"], "checkpoint"),
        (["init", "decison"], 'did you mean "decision"'),
        (["init", "--config", "x" * 300], "cannot be written"),
    ],
)
def test_a_bad_call_exits_2_with_its_cause(project, words, said):
    ran = project.decision().cli(*words, "--json")
    assert (ran.code, ran.out) == (2, "")
    assert said in ran.err


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (request(environment="prod"), 'environment is "prod"; it must be one of "staging", "production"'),
        (request(amount="5"), "amount"),
        (request(amuont=5), 'did you mean "amount"'),
        ({"id": "r1"}, "what is missing"),
        ([], "the list is empty"),
        (None, "it is empty"),
        (7, "object"),
    ],
)
def test_a_bad_request_is_named_before_any_model_call(project, value, said):
    project.decision(flow='id_field = "id"').write("bad.yaml", json.dumps(value))
    ran = project.cli("decide", "infra", "bad.yaml", "--json")
    assert (ran.code, ran.out) == (2, "")
    assert ran.err.startswith("bad.yaml")
    assert said in ran.err
    assert project.cli("receipts", "--json").out == ""


def test_a_request_id_never_becomes_a_path(project):
    run = decide(project.decision(flow='id_field = "id"'), request("../escaped"), "--json").one["run"]
    assert project.cli("audit", "export", "--out", "deep/audit", "--json").one["file"] == f"deep/audit/{run}.json"
    assert not list(project.root.rglob("*escaped*"))


def test_text_from_requests_and_answers_cannot_drive_the_terminal(project):
    project.decision(says(answer("human_review", reason=ESCAPES)))
    shown = [decide(project, request(what=ESCAPES)), decide(project, request(**{ESCAPES: 1}))]
    run = project.cli("runs", "--json").one["run"]
    shown += [project.cli(*words) for words in (["approvals"], ["runs"], ["show", run])]
    for ran in shown:
        text = ran.out + ran.err
        assert "title" in text
        assert text.replace("\n", "").isprintable()
        assert "\n  decision    forged" not in text


def test_off_works_while_the_configuration_is_broken(project):
    sound = project.decision().config.read_text()
    project.config.write_text(sound + "[oops")
    ran = project.cli("off", "infra", "--reason", "caf\udce9", "--json")
    assert (ran.code, ran.one["status"]) == (0, "done")
    assert "not valid TOML" in ran.err
    assert project.cli("on", "infra").code == 2
    project.config.write_text(sound)
    stopped = decide(project, request(), "--json")
    assert (stopped.code, stopped.one["status"]) == (1, "off")


def test_init_writes_a_project_that_works(project):
    step = project.cli("init", "--json").one["next"]
    assert project.cli("policy", "test").code == 0
    project.script(says(answer()))
    project.config.write_text(project.config.read_text().replace('"local:', '"scripted:script.jsonl" # '))
    assert project.cli("doctor").code == 0
    assert project.cli(*step.split()[1:], "--json").one["decision"] == "human_review"


def test_the_version_is_printed_with_no_project(project):
    ran = project.cli("--version")
    assert (ran.code, ran.out) == (0, f"checkrein {version('checkrein')}\n")


def test_init_replaces_nothing(project):
    mine = project.write("request.json", "mine")
    ran = project.cli("init")
    assert (ran.code, mine.read_text(), project.config.exists()) == (2, "mine", False)
    assert "request.json" in ran.err


def test_doctor_names_an_empty_secret_and_a_store_that_cannot_be_written(project):
    project.decision(more='[secrets]\nshop = { env = "NO_SUCH_VARIABLE" }').write(".checkrein", "a file")
    ran = project.cli("doctor", "--json")
    problems = {line["check"]: line["message"] for line in ran.lines if line["status"] == "problem"}
    assert (ran.code, problems.keys()) == (2, {"journal", "secrets.shop"})
    assert "NO_SUCH_VARIABLE" in problems["secrets.shop"]


def test_nothing_is_approved_when_the_store_cannot_be_written(project):
    project.decision().write(".checkrein", "a file")
    ran = decide(project, [request("r1"), request("r2")], "--json")
    assert (ran.code, ran.out, ran.err.count("cannot be written")) == (1, "", 1)


def test_help_imports_no_provider_sdk_and_no_sqlalchemy():
    words = [sys.executable, "-X", "importtime", "-m", "checkrein", "--help"]
    ran = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.stderr.splitlines()}
    assert "decide" in ran.stdout
    assert "typer" in imported
    assert not imported & {"sqlalchemy", "alembic", "anthropic", "openai", "boto3", "botocore", "pydantic_ai"}


@pytest.mark.parametrize("group", [[], ["token"], ["audit"], ["policy"]])
def test_no_summary_is_cut_short_in_a_list_of_commands(project, group):
    listed = project.cli(*group, "--help").out.partition("Commands:")[2].splitlines()[1:]
    assert listed
    assert [line for line in listed if line.endswith("...")] == []
