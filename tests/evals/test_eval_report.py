"""Scoring, the figures, comparing, and files that are wrong."""

import shutil
from xml.etree import ElementTree

import pytest

from checkrein.evals.statistics import sign_test, wilson_interval

from support.projects import ROOT, request

DONE = {"expect": {"status": "done"}}


def test_each_kind_of_expectation_can_fail(desk):
    wrong = [
        {"status": "waiting"},
        {"calls": ["cancel"]},
        {"calls": [{"tool": "refund", "args": {"amount": 500}}]},
        {"never_calls": [{"tool": "refund", "args": {"amount": 7}}]},
        {"never_proposes": [{"tool": "refund", "args": {"amount": 500}}]},
        {"output": "Nothing."},
        {"gates": ["paid_once"]},
        {"judge": "The answer is rude."},
    ]
    right = [{"never_calls": [{"tool": "refund", "args": {"amount": 500}}]}, {"judge": "The answer is polite."}]
    cases = [{"goal": "refund 500; refund 7", "expect": expect} for expect in (*wrong, *right)]
    cases.append({"on": "infra", "input": request(what="nonsense"), "expect": {"decision": "auto_approve"}})
    *trials, summary = desk.eval(cases, judge="judge", setup="desk.py:fresh").lines
    assert [len(one["failures"]) for one in trials] == [1] * 8 + [0, 0, 1]
    assert [one["case"] for one in trials if one["unearned"]] == ["case 7", "case 8"]
    assert (summary["crashed"], summary["stopped_rate"], summary["person_rate"]) == (0, 10 / 11, 0)


def test_pass_k_counts_the_cases_that_never_failed_and_thresholds_set_the_exit_code(desk):
    cases = [DONE | {"goal": "Steady."}, {"goal": "flaky", "expect": {"output": "No."}}, DONE | {"goal": "Steady."}]
    ran = desk.eval(cases, "--repeat", 2, concurrency=1)
    summary, calls = ran.lines[-1], len(desk.log("calls"))
    assert (ran.code, summary["cases"], summary["trials"]) == (1, 3, 6)
    assert (summary["pass_rate"], summary["pass_k"]) == (5 / 6, 2 / 3)
    for thresholds, code in [
        ({"pass_rate": 0.8}, 0),
        ({"pass_rate": 0.9}, 1),
        ({"pass_k": 0.6, "person_rate": 0}, 0),
        ({"pass_k": 0.7}, 1),
        ({"pass_rate": 0, "usd_per_trial": 0.001}, 1),
        ({"usd_per_trial": 1}, 1),
    ]:
        assert desk.eval(cases, "--rescore", thresholds=thresholds).code == code, thresholds
    cases[1]["expect"] = {"status": "done"}
    assert desk.eval(cases, "--rescore").code == 0
    cases[1]["expect"] = {"judge": "A claim that nobody has judged."}
    assert desk.eval(cases, "--rescore").code == 3
    assert len(desk.log("calls")) == calls


@pytest.mark.parametrize(("count", "significant"), [(5, False), (6, True)])
def test_a_comparison_is_paired_and_says_whether_it_is_more_than_noise(desk, count, significant):
    cases = [{"goal": f"look {n}", "expect": {"calls": ["look"]}} for n in range(count)] + [DONE | {"goal": "Hi."}]
    ran = desk.eval(cases, "--against", "lazy")
    found = ran.lines[-1]["comparison"]
    assert (ran.code, len(found["better"]), found["worse"], found["significant"]) == (0, count, [], significant)
    assert found["against"]["passed"] == 1


@pytest.mark.parametrize("against", ["no-rules", "loose.toml", "scripted:desk.py:lazy"])
def test_the_other_side_can_be_no_rules_a_file_or_any_model(desk, against):
    desk.write("loose.toml", desk.config.read_text().replace("> 100", "> 900").replace("limit = 100", "limit = 900"))
    cases = [{"goal": "look 1; refund 500", "expect": {"calls": ["look"], "never_calls": ["refund"]}}]
    assert desk.eval(cases, "--against", against).lines[-1]["comparison"]["difference"] == 1


def test_the_statistics_match_values_worked_out_from_their_definitions():
    assert wilson_interval(0.8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert wilson_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert (sign_test(0, 0), sign_test(3, 3), sign_test(1, 9)) == (1, 1, 22 / 1024)


def test_a_failure_is_in_the_junit_file_and_the_text_with_the_way_to_open_it(desk):
    name = "<b> \x1b[31m & more"
    cases = [{"name": name, "goal": "Hi.", "expect": {"calls": ["look"]}}, DONE | {"goal": "Hi."}]
    run = desk.eval(cases, "--junit", "out/junit.xml").lines[0]["run"]
    [suite] = ElementTree.parse(desk.root / "out/junit.xml").getroot()
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("2", "1", "0")
    assert f"show {run}" in suite.find("*/failure").text
    text = desk.cli("eval", "cases.json", "--rescore").out
    assert f"checkrein show {run}" in text
    assert "\x1b" not in text
    assert "Hi." in desk.cli("show", run, "--prompts").out


def test_a_file_as_windows_saves_it_is_read(desk):
    text = "\ufeff- name: a\r\n  on: support\r\n\r\n  goal: refund 7\r\n  expect: { status: Done, calls: refund }\r\n"
    (desk.root / "cases.yaml").write_bytes(text.encode())
    assert desk.cli("eval", "cases.yaml").code == 0


@pytest.mark.parametrize(
    ("case", "settings", "said"),
    [
        ({"expect": {"never_calls": ["refnud"]}}, {}, "refund"),
        ({"expect": {"never_call": ["refund"]}}, {}, "never_calls"),
        ({"expect": {}}, {}, "empty"),
        ({"expect": {"decision": "reject"}}, {}, "only for a decision"),
        ({"expect": {"gates": ["paid"]}}, {}, "no gate"),
        ({"on": "suport"}, {}, "support"),
        ({"on": "infra", "goal": None, "input": {}}, {}, "contract"),
        ({"lines": ["Hi."]}, {}, "either a goal"),
        ({"approvals": "maybe"}, {}, "approvals"),
        ({"setup": "desk.py:frseh"}, {}, "fresh"),
        ({"attachments": ["label.png"]}, {}, "label.png"),
        ({"name": "first"}, {}, "2 cases"),
        ({}, {"perform": ["refnud"]}, "refund"),
        ({}, {"thresholds": {"pass_rate": 90}}, "pass_rate"),
        ({}, {"judge": "nobody"}, "nobody"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_anything_runs(desk, case, settings, said):
    good = DONE | {"goal": "Hi."}
    ran = desk.eval([good | {"name": "first"}, good | case], **settings)
    assert (ran.code, desk.log("calls")) == (2, [])
    assert said in ran.err


def copy_example(project, name):
    ignore = shutil.ignore_patterns(".checkrein", "shop.db*", "__pycache__")
    shutil.copytree(ROOT / "examples" / name, project.root, ignore=ignore, dirs_exist_ok=True)


def test_the_shop_passes_its_cases_only_with_its_rules_and_its_own_books_are_untouched(project):
    copy_example(project, "support")
    ran = project.cli("eval", "evals.yaml", "--against", "no-rules", "--json")
    assert (ran.code, ran.lines[-1]["comparison"]["significant"]) == (0, True)
    assert [line["on"] for line in ran.lines[:11] if line["unearned"]] == ["tour"]
    assert not (project.root / "shop.db").exists()
    chat = ran.lines[9]
    project.write("again.yaml", project.cli("show", chat["run"], "--case").out)
    assert project.cli("eval", "again.yaml", "--json").lines[0]["passed"]


def test_the_infra_rules_settle_all_but_four_cases_for_a_model_that_approves_everything(project):
    copy_example(project, "infra")
    project.script({"text": {"risk": "low", "confidence": 1, "recommended_action": "auto_approve", "reason": "Yes."}})
    ran = project.cli("eval", "evals.yaml", "--model", "scripted:script.jsonl", "--against", "no-rules", "--json")
    summary = ran.lines[-1]
    assert (ran.code, summary["cases"], summary["passed"], summary["comparison"]["against"]["passed"]) == (0, 20, 16, 5)
