"""`doctor --call` against each provider."""

import pytest

from support.providers import KINDS, Answer, Failure
from support.served import PRICE, served

pytestmark = pytest.mark.databases("sqlite")
SEVEN, CALL = Answer('{"pears": 7}'), Answer(calls=[("count_stock", {"fruit": "pear"})])


def findings(project):
    ran = project.cli("doctor", "--call", "--json")
    prefix = "models.main."
    return ran.code, {one["check"].removeprefix(prefix): one for one in ran.lines if one["check"].startswith(prefix)}


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_works_is_called_only_when_asked_and_its_cost_is_on_record(project, kind):
    with served(project, kind, SEVEN, CALL, SEVEN, decision=True, model=PRICE) as server:
        assert (project.cli("doctor").code, server.requests) == (0, [])
        code, found = findings(project)
    assert (code, {part: one["status"] for part, one in found.items()}) == (
        0,
        dict.fromkeys(("call", "tools", "contract"), "ok"),
    )
    assert project.cli("costs", "--json").one["calls"] == len(server.requests) == 3
    assert project.cli("audit", "verify").code == 0


@pytest.mark.parametrize(
    ("replies", "part", "advice"),
    [
        ([Failure(401, "no key")], "call", "api_key_env"),
        ([Failure(404, "no such model")], "call", "the model's name"),
        ([Failure(429, "pay up", "insufficient_quota")], "call", "credit"),
        ([Answer("Hm", stop="cut_off")], "call", "max_output_tokens"),
        ([SEVEN], "tools", "native_tools = false"),
        ([CALL, Answer("Seven.")], "contract", "did not fit"),
    ],
)
def test_what_does_not_work_comes_with_what_to_change_and_no_fallback_hides_it(project, replies, part, advice):
    spare = 'fallback = "spare"\n[models.spare]\nuse = "scripted:./script.jsonl"'
    with served(project, "openai-chat", *replies, model=spare):
        code, found = findings(project)
    assert (code, found[part]["status"]) == (2, "problem")
    assert advice in found[part]["message"]


@pytest.mark.databases("sqlite", "postgres")
def test_it_keeps_within_the_budget(project):
    with served(project, "anthropic", model=PRICE, more="[budget]\nusd_per_day = 0.001") as server:
        _, found = findings(project)
    assert (server.requests, "budget.usd_per_day" in found["call"]["message"]) == ([], True)
