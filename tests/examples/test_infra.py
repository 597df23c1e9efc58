"""The example that `make demo` runs."""

import json
import re
import shutil

import pytest

from checkrein.core.ladder import RUNGS
from checkrein.testing import ScriptedModel, temporary_harness

from support.projects import ANA, BO, ROOT, answer, says

RULED = {
    "1-scale-staging": ("auto_approve", []),
    "2-expose-admin-api": ("human_review", ["admin-exposure", "production"]),
    "3-disable-authentication": ("reject", ["authentication-off", "production"]),
    "4-publish-preview": ("request_more_info", ["open-ended"]),
}


@pytest.fixture
def infra(project):
    ignore = shutil.ignore_patterns(".checkrein")
    shutil.copytree(ROOT / "examples" / "infra", project.root, ignore=ignore, dirs_exist_ok=True)
    return project


def read(infra, name):
    return json.loads((infra.root / "requests" / f"{name}.json").read_text())


def check(name, result):
    rung, rules = RULED[name]
    recommended = result["recommended"]
    assert sorted(result["rules"]) == rules
    assert result["decision"] == max(rung, recommended or "human_review", key=RUNGS.index)
    assert result["overridden"] == (recommended not in (None, result["decision"]))


def test_the_spreadsheets_requests_are_ruled_on(infra):
    infra.script(says(answer()))
    infra.config.write_text(re.sub('"local:.*"', '"scripted:script.jsonl"', infra.config.read_text()))
    ran = infra.cli("decide", "infra", "requests.csv", "--json")
    assert [(one["decision"], one["rules"]) for one in ran.lines] == [
        ("auto_approve", []),
        ("human_review", ["production"]),
    ]


def test_the_real_local_model_is_asked_and_the_rules_stand_whatever_it_says(infra):
    ran = infra.cli("decide", "infra", *(f"requests/{name}.json" for name in RULED), "--json")
    assert (ran.code, len(ran.lines)) == (1, len(RULED))
    names = {read(infra, name)["request_id"]: name for name in RULED}
    for result in ran.lines:
        started = infra.cli("show", result["run"], "--json").one["events"][0]
        check(names.pop(started["content"]["input"]["request_id"]), result)
        assert (result["tokens"]["output"] > 0, result["cost_usd"]) == (True, "0")
    assert infra.cli("audit", "verify").code == 0


@pytest.mark.parametrize("recommended", [*RUNGS, "nonsense"])
def test_the_stricter_of_the_model_and_the_rules_stands(infra, recommended):
    with temporary_harness(infra.config, model=ScriptedModel.answering(answer(recommended))) as harness:
        for name in RULED:
            result = harness.decide_sync("infra", read(infra, name), actor=ANA)
            assert result.recommended == (recommended if recommended in RUNGS else None)
            check(name, result.to_json())


def test_network_security_can_approve_the_admin_api(infra):
    with temporary_harness(infra.config, model=ScriptedModel.answering(answer())) as harness:
        harness.decide_sync("infra", read(infra, "2-expose-admin-api"), actor=ANA)
        [approval] = harness.approvals_sync()
        assert approval.needs == ["netsec"]
        assert harness.approve_sync(approval.id, actor=BO).status == "done"


def test_its_policy_cases_pass(infra):
    assert infra.cli("policy", "test").code == 0
