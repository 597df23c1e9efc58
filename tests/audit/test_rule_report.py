import pytest

from checkrein import Actor
from checkrein.audit.report import ENOUGH_APPROVALS
from checkrein.testing import Clock

from support.projects import ANA, BO, PRODUCTION_RULE, request

DROP_RULE = """
[[rules]]
id = "drop"
on = "infra"
when = 'input.what == "drop"'
then = "reject"
reason = "Nothing is dropped."
"""


@pytest.fixture
def harness(project):
    return project.decision(more=PRODUCTION_RULE + DROP_RULE).load()


def hold(harness, actor=ANA):
    return harness.decide_sync("infra", request(environment="production"), actor=actor).approvals[0]


def test_a_rule_blocks_only_where_it_set_the_ruling(harness):
    harness.decide_sync("infra", request(), actor=ANA)
    hold(harness)
    run = harness.decide_sync("infra", request(environment="production", what="drop"), actor=ANA).run
    report = harness.report_sync()
    assert [(r.fired, r.blocked, r.held, r.last_run) for r in report.rules] == [(2, 0, 1, run), (1, 1, 0, run)]
    assert [(flow.flow, flow.recommended, flow.overridden) for flow in report.overrides] == [("infra", 3, 2)]


def test_each_answer_counts_once_for_the_rule_that_asked(project):
    harness = project.decision().load(clock=(clock := Clock()))
    harness.approve_sync(hold(harness), actor=BO)
    harness.approve_sync(hold(harness), actor=BO, edit=request(environment="production", what="less"))
    harness.reject_sync(hold(harness), actor=BO)
    hold(harness)
    clock.advance("8d")
    assert harness.approvals_sync() == []
    [rule] = harness.report_sync().rules
    assert (rule.fired, rule.approved, rule.edited, rule.rejected, rule.expired) == (4, 1, 1, 1, 1)


def test_a_rule_is_always_approved_after_enough_approvals_and_until_one_rejection(harness):
    for _ in range(ENOUGH_APPROVALS):
        assert harness.report_sync().always_approved == []
        harness.approve_sync(hold(harness), actor=BO)
    assert (harness.report_sync().always_approved, harness.report_sync().never_fired) == (["production"], ["drop"])
    harness.reject_sync(hold(harness), actor=BO)
    assert harness.report_sync().always_approved == []


def test_a_tenant_is_told_only_of_its_own_rulings(harness):
    hold(harness, acme := Actor("ana", "acme"))
    hold(harness)
    assert [harness.report_sync(actor=who).rules[0].held for who in (acme, Actor("bo", "globex"), None)] == [1, 0, 2]


def test_a_rule_that_was_removed_keeps_its_counts(project, harness):
    hold(harness)
    [rule] = project.decision(more="").load().report_sync().rules
    assert (rule.rule, rule.configured, rule.held) == ("production", False, 1)
