import pytest

from checkrein import Actor, Config, Harness, InputError

from support.desks import NO_AUTH, PRODUCTION, Desk, rule
from support.journals import sql
from support.projects import ANA, BO, answer, request

LIVE = request(environment="production")


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def case(given, expect, **more):
    return {"on": "infra", "input": given, "answer": answer(), "expect": expect, **more}


def test_cases_are_judged_and_rules_that_none_fires_are_named(desk, project):
    insider = rule("insider", '"dba" in actor.groups')
    harness = desk.open(PRODUCTION, NO_AUTH, insider, rule("large", "input.amount > 5"))
    cases = [
        case(request(amount=1), "auto_approve", rules=[]),
        case(request(environment=" Production", amount=1), "human_review", rules=["production"]),
        case(request(amount=1), "human_review", actor={"id": "cy"}),
        case(request(amount=1), "human_review", answer=None),
        case(request(), "human_review", rules=["large"]),
        case(LIVE, "auto_approve", name="wrong rung"),
        case(LIVE, "human_review", name="wrong rules", rules=["no-auth"]),
    ]
    report = harness.policy_test_sync(project.write("cases.json", cases))
    assert [result.case for result in report.cases if not result.passed] == ["wrong rung", "wrong rules"]
    assert (report.ok, report.never_fired) == (False, ["no-auth", "large"])
    assert desk.asked == []


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ([case(LIVE, "reject", on="infar")], 'cases.json.*did you mean "infra"'),
        ([case(request(environment="prod"), "reject")], "cases.json.*environment"),
        ([case(LIVE, "maybe")], "cases.json.*expect"),
        ([case(LIVE, "reject", actor={"id": ""})], "cases.json.*cannot name an actor"),
        ([], "no cases|empty"),
    ],
)
def test_a_wrong_case_is_an_error_that_says_where(desk, project, cases, said):
    with pytest.raises(InputError, match=said):
        desk.open().policy_test_sync(project.write("cases.json", cases))


@pytest.mark.parametrize(("expect", "code"), [("human_review", 0), ("auto_approve", 1)])
def test_the_command_exits_as_the_cases_do(project, expect, code):
    project.decision().write("policy-cases.yaml", [case(LIVE, expect)])
    assert project.cli("policy", "test").code == code


def test_a_replay_lists_both_directions_and_changes_nothing(desk):
    before = desk.open(PRODUCTION)
    given = [LIVE, request("r2", what="disable auth"), request("r3")]
    held, passed, _ = (before.decide_sync("infra", one, actor=ANA) for one in given)
    receipts = before.receipts_sync()
    report = desk.open(NO_AUTH).policy_replay_sync()
    assert [(c.run, c.now, c.rules_added) for c in report.stricter] == [(passed.run, "reject", ["no-auth"])]
    assert [(c.run, c.now, c.rules_dropped) for c in report.looser] == [(held.run, "auto_approve", ["production"])]
    assert (report.judged, report.unchanged, len(desk.asked)) == (3, 1, 3)
    assert before.receipts_sync() == receipts


def test_the_same_rules_change_nothing_for_edits_and_missing_answers(desk):
    harness = desk.open(PRODUCTION)
    harness.approve_sync(harness.decide_sync("infra", LIVE, actor=ANA).approvals[0], actor=BO, edit=request())
    desk.line = {"fault": "denied"}
    harness.decide_sync("infra", request("r2"), actor=ANA)
    report = harness.policy_replay_sync()
    assert report.judged == report.unchanged == 2


def test_a_replay_counts_what_it_cannot_judge_and_keeps_to_the_tenant(desk):
    harness = desk.open()
    harness.decide_sync("infra", request(), actor=ANA)
    desk.clock.advance("2d")
    harness.audit_prune_sync(actor=ANA, older_than="1d")
    harness.decide_sync("infra", request(), actor=Actor("bo", "acme"))
    reports = [
        harness.policy_replay_sync(),
        harness.policy_replay_sync(actor=Actor("bo", "acme")),
        Harness(Config(root=desk.root)).policy_replay_sync(),
    ]
    assert [(report.judged, report.not_judged) for report in reports] == [(1, 1), (1, 0), (0, 2)]


def test_a_replay_names_a_damaged_run(project):
    project.decision().load().decide_sync("infra", request(), actor=ANA)
    sql(project, "UPDATE events SET kind = 'resumed' WHERE seq = 3")
    assert "audit verify" in project.cli("policy", "replay").err
