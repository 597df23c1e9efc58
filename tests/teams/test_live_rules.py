"""Look-ups and quotas in a team."""

import asyncio

import pytest

from checkrein import ConfigError

from support.projects import BO
from support.teams import proposed, simple

FREEZE = """
[lookups.frozen]
on = "product.plan"
get = "freeze.py:frozen"

[[rules]]
id = "freeze"
on = "product.plan"
when = "lookups.frozen"
then = "reject"
"""
CODE = "from checkrein import Context\ndef frozen(plan: dict, context: Context) -> bool:\n    return bool(context.deps)"


def test_a_plan_is_ruled_on_afresh_once_it_is_approved(project):
    project.write("freeze.py", CODE)
    harness = simple(project, more=FREEZE).load()
    held = asyncio.run(proposed(harness))
    assert harness.approvals_sync()[0].lookups == {"frozen": False}
    result = harness.approve_sync(*held.approvals, actor=BO, resume=True, deps="frozen")
    assert (result.status, result.cause, result.branch) == ("rejected", "rules", None)


def test_a_quota_on_the_plan_alone_fails_the_load(project):
    with pytest.raises(ConfigError, match="no tool or flow that has an effect"):
        simple(project, more='[[quotas]]\nid = "q"\non = "product.plan"\nlimit = 1\nwindow = "1d"').load()
