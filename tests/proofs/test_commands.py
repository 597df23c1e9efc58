import json
import shutil
import subprocess

import pytest

from checkrein import ConfigError
from checkrein.proofs import search
from checkrein.proofs.diff import diff

from support import policies
from support.projects import ROOT

TOOLS = '''
from checkrein import tool

def refund(order: int, amount: float) -> str:
    """Pay back."""

def mail(to: str) -> str:
    """Write to someone."""

def status(order: int) -> str: ...
'''
SHOP = """
[models.main]
use = "scripted:script.jsonl"
[groups]
finance = ["bo"]
[agents.support]
model = "main"
instructions = "Help."
tools = ["tools.py:refund"]
[tools.refund]
floor = "auto_approve"
[lookups.status]
on = "refund"
get = "tools.py:status"
[[rules]]
id = "large"
on = "refund"
when = "args.amount > 50"
then = "human_review"
approvers = ["finance"]
[[rules]]
id = "shipped"
on = "refund"
when = 'lookups.status == "shipped"'
then = "reject"
[[quotas]]
id = "daily"
on = "refund"
amount = "args.amount"
limit = 500
window = "1d"
"""


@pytest.fixture
def shop(project):
    project.write("tools.py", TOOLS)
    project.script({"text": "Hello."})
    project.write("old.toml", SHOP)
    project.write("checkrein.toml", SHOP)
    return project


def invariant(when, more="", on="refund"):
    return f"[[invariants]]\nid = 'i'\non = '{on}'\nwhen = '{when}'\n{more}\n"


def test_an_invariant_is_proved_with_its_assumptions_and_listed_in_the_manifest(shop):
    shop.write("checkrein.toml", SHOP + invariant("args.amount >= 60", "approvers = ['finance']"))
    ran = shop.cli("policy", "prove")
    assert (ran.code, "proved   i" in ran.out, "A proof assumes" in ran.out) == (0, True, True)
    assert [one["when"] for one in shop.cli("manifest", "support", "--json").one["invariants"]] == ["args.amount >= 60"]
    assert 'The invariant "i"' in shop.cli("manifest", "support").out


def test_a_counter_example_is_small_and_fails_as_a_case(shop):
    shop.write("checkrein.toml", SHOP + invariant("args.amount >= 50"))
    ran = shop.cli("policy", "prove", "--json")
    [claim] = ran.one["claims"]
    assert (ran.code, claim["case"]["args"], claim["case"]["expect"]) == (1, {"order": 0, "amount": 50}, "human_review")
    shop.write("policy-cases.yaml", json.dumps([claim["case"]]))
    assert shop.cli("policy", "test", "--json").one["cases"][0]["ruling"] == "auto_approve"


def test_what_is_not_encoded_is_unknown_and_names_the_rule(shop):
    rule = "[[rules]]\nid = 'odd'\non = 'refund'\nwhen = 'args.order % 1 == 0'\nthen = 'reject'\n"
    shop.write("checkrein.toml", SHOP + rule + invariant("args.order > 0"))
    ran = shop.cli("policy", "prove")
    assert (ran.code, '"odd" (%)' in ran.out) == (3, True)


def test_a_solver_that_runs_out_of_time_proves_nothing(shop, monkeypatch):
    monkeypatch.setattr(search.z3.Solver, "check", lambda *_: search.z3.unknown)
    shop.write("checkrein.toml", SHOP + invariant("args.amount >= 60"))
    report = shop.load().policy_prove_sync()
    assert (report.status, report.never_fire, '"large"' in report.claims[0].reason) == ("unknown", [], True)


def test_rules_that_do_nothing_are_named(shop):
    rule = "[[rules]]\nid = '{}'\non = 'refund'\nwhen = '{}'\nthen = 'human_review'\n".format
    shop.write(
        "checkrein.toml", SHOP + rule("never", "args.order > 1 && args.order < 2") + rule("hidden", "args.amount > 70")
    )
    report = shop.load().policy_prove_sync()
    assert (report.never_fire, report.never_matter) == (["never"], ["hidden"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (invariant("args.amont > 1"), "amount"),
        (invariant("true", on="refnd"), 'did you mean "refund"'),
        (invariant("true", "approvers = ['finanse']"), "finanse"),
        (invariant("args.amount > 2 && args.amount < 1"), "says nothing"),
    ],
)
def test_a_wrong_invariant_is_refused(shop, text, said):
    shop.write("checkrein.toml", SHOP + text)
    with pytest.raises(ConfigError, match=said):
        shop.load().policy_prove_sync()


@pytest.mark.parametrize(
    ("tight", "loose", "said"),
    [
        ("> 50", "> 60", '"large"'),
        ('approvers = ["finance"]', "", "was ruled human_review by finance"),
        ('then = "reject"', 'then = "human_review"', "was ruled reject"),
        ("limit = 500", "limit = 600", '"daily"'),
        ('"1d"', '"1h"', "window is shorter"),
        ('["bo"]', '["bo", "cy"]', "now has cy"),
        ('floor = "auto_approve"', 'floor = "auto_approve"\n#', None),
        ('floor = "auto_approve"\nconfirm = true', 'floor = "auto_approve"', "the requester"),
        ('floor = "human_review"', 'floor = "auto_approve"', "now ruled auto_approve"),
        ('["tools.py:refund"]', '["tools.py:refund", "tools.py:mail"]', "it is new"),
    ],
)
def test_a_diff_shows_each_way_of_loosening_and_proves_its_reverse(shop, tight, loose, said):
    base = tight if tight in SHOP else loose
    shop.write("old.toml", SHOP.replace(base, tight))
    shop.write("checkrein.toml", SHOP.replace(base, loose))
    ran = shop.cli("policy", "diff", "old.toml", "--github")
    assert (ran.code, "::error file=checkrein.toml" in ran.out) == ((1, True) if said else (0, False)), ran.out
    assert (said or "No ruling is less strict") in ran.out
    assert shop.cli("policy", "diff", "checkrein.toml", "--config", "old.toml").code == 0


@pytest.mark.parametrize(
    "wider",
    [
        {"properties": policies.SCHEMA["properties"] | {"place": {"enum": ["test", "live", "other"]}}},
        {"properties": policies.SCHEMA["properties"] | {"count": {"type": "integer", "minimum": -1}}},
        {"properties": policies.SCHEMA["properties"] | {"extra": {"type": "string"}}},
        {"required": ["amount"]},
    ],
)
def test_a_contract_that_admits_more_is_looser(tmp_path, wider):
    old, new = (policies.harness(tmp_path, schema=policies.SCHEMA | more)._project for more in ({}, wider))
    assert (diff(old, new).status, diff(new, old).status) == ("refuted", "proved")


@pytest.mark.parametrize("waits", ['floor = "auto_approve"\nconfirm = true', 'floor = "human_review"'])
def test_a_rule_that_sends_a_waiting_call_back_matters(shop, waits):
    without = SHOP.replace('floor = "auto_approve"', waits)
    rule = "[[rules]]\nid = 'known'\non = 'refund'\nwhen = 'args.order == 0'\nthen = 'request_more_info'\n"
    shop.write("old.toml", without + rule)
    shop.write("checkrein.toml", without)
    ran = shop.cli("policy", "diff", "old.toml")
    assert (ran.code, "went back to the model" in ran.out) == (1, True), ran.out
    assert shop.cli("policy", "diff", "checkrein.toml", "--config", "old.toml").code == 0
    shop.write("checkrein.toml", without + rule)
    assert "known" not in shop.load().policy_prove_sync().never_matter


@pytest.mark.parametrize(
    ("when", "was", "now", "status"),
    [
        ('"interns" in actor.groups', {"interns": ["al", "bo"]}, {"interns": ["al"]}, "unknown"),
        ('!("staff" in actor.groups)', {}, {"staff": ["al"]}, "unknown"),
        ('actor.id == "al"', {"interns": ["al", "bo"]}, {"interns": ["al"]}, "proved"),
    ],
)
def test_members_of_groups_count_where_a_rule_reads_them(tmp_path, when, was, now, status):
    rules = [{"id": "who", "on": "ask", "when": when, "then": "reject"}]
    old, new = (policies.harness(tmp_path, rules, groups=groups)._project for groups in (was, now))
    assert diff(old, new).status == status


def test_a_rule_on_a_parent_counts_for_its_child_s_tools(shop):
    lead = "[agents.lead]\nmodel = 'main'\ninstructions = 'Lead.'\ntools = ['agent:support', 'tools.py:refund']\n"
    rule = "[[rules]]\nid = 'no'\non = 'lead'\nwhen = 'tool == \"refund\"'\nthen = 'reject'\n"
    shop.write("old.toml", SHOP + lead + rule)
    shop.write("checkrein.toml", SHOP + lead)
    claims = shop.load().policy_diff_sync(shop.root / "old.toml").claims
    assert [claim.name for claim in claims if claim.status == "refuted"] == ["lead.refund", "lead.support.refund"]


def test_rules_on_tools_that_are_not_known_yet_are_compared_too(project):
    guard = "[guard]\ntools = ['crm.*']\n[[rules]]\nid = 'r'\non = 'crm.delete_*'\n"
    guard += "when = 'args.count > {}'\nthen = 'reject'\n"
    project.write("old.toml", guard.format(1))
    project.write("checkrein.toml", guard.format(2))
    ran = project.cli("policy", "diff", "old.toml")
    assert (ran.code, '"tool": "crm.delete_x", "args": {"count": 2}' in ran.out) == (1, True), ran.out
    assert project.cli("policy", "diff", "checkrein.toml", "--config", "old.toml").code == 0


def test_a_hole_in_a_rule_on_commands_is_shown_as_a_line(project):
    rule = "[[rules]]\nid = 'rm'\non = 'shell'\nthen = 'reject'\n"
    rule += 'when = \'command.program == "rm" && "/etc" in command.args\'\n'
    wanted = 'command.program == "rm" && command.args.exists(a, a.startsWith("/etc"))'
    project.write("checkrein.toml", rule + invariant(wanted, on="shell"))
    assert project.load().policy_prove_sync().claims[0].case["args"]["command"].startswith("rm ")


def test_a_revision_brings_its_own_code(shop):
    for words in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "a"],
    ):
        subprocess.run(["git", *words], cwd=shop.root, check=True)
    assert shop.cli("policy", "diff", "HEAD").code == 0
    shop.write("tools.py", TOOLS.replace("amount: float)", "amount: float, force: bool = False)"))
    ran = shop.cli("policy", "diff", "HEAD")
    assert (ran.code, '"force"' in ran.out) == (1, True), ran.out
    ran = shop.cli("policy", "diff", "nowhere")
    assert (ran.code, "neither a file nor a revision" in ran.err) == (2, True)


@pytest.mark.parametrize("name", ["infra", "support", "make-room", "news", "team"])
def test_the_examples_invariants_hold(project, name):
    shutil.copytree(ROOT / "examples" / name, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    report = project.load().policy_prove_sync()
    assert ({claim.status for claim in report.claims}, report.never_fire) == ({"proved"}, [])


def test_a_number_that_a_function_makes_may_be_no_number(tmp_path):
    rule = {"id": "r", "on": "ask", "when": "double(input.text) > 50.0", "then": "reject"}
    wanted = {"id": "i", "on": "ask", "when": "!(double(input.text) <= 50.0)"}
    assert policies.harness(tmp_path, [rule], invariants=[wanted]).policy_prove_sync().status != "proved"
