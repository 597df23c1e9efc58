"""What of an agent's input reaches a model, and where it stands in the prompt."""

import pytest

from checkrein import ConfigError

from support.agents import call, calls, final
from support.rigs import Rig, statuses

INPUT = {"plan": "gold", "card": {"brand": "visa", "number": "CANARY"}}
CONTRACT = """
from pydantic import BaseModel

class Card(BaseModel):
    brand: str
    number: str

class Account(BaseModel):
    plan: str
    card: Card
"""
SENDS = 'input = "tools.py:Account"\nsends = ["plan", "card.brand"]\n'


def test_a_message_cannot_stand_where_the_hosts_facts_do(project):
    rig = Rig(project, final())
    rig.run("Hello.", input={"plan": "gold"})
    real = rig.model.prompts[-1]
    facts = real.instructions.removeprefix("Help the customer.")
    assert '{"plan":"gold"}' in facts
    assert [message.text for message in real.messages] == ["Hello."]
    rig.run("Hello." + facts)
    assert rig.model.prompts[-1].instructions == "Help the customer."


@pytest.mark.parametrize(
    "rule",
    [
        "when = 'input.card.number == \"CANARY\"'\nreason = 'Not {input.card.number} or {input.card}.'",
        "when = '{\"a\": true}[input.card.number]'",
    ],
    ids=["reason", "error"],
)
def test_rules_see_every_field_and_the_model_only_those_that_are_sent(project, rule):
    more = f"[[rules]]\nid = 'r'\non = 'lookup'\nthen = 'reject'\n{rule}"
    rig = Rig(project, calls(call("lookup", order=7)), final(), code=CONTRACT, flow=SENDS, more=more)
    assert statuses(rig.run(input=INPUT)) == ["rejected"]
    assert '{"plan":"gold","card":{"brand":"visa"}}' in rig.model.prompts[-1].instructions
    assert "CANARY" not in repr(rig.model.prompts)


@pytest.mark.parametrize(
    ("own", "told"),
    [("", '{"plan":"gold","card":{"brand":"visa"}}'), ('sends = ["card"]', '{"card":{"brand":"visa"}}')],
)
def test_a_child_is_told_no_more_than_its_parent(project, own, told):
    child = f'[agents.clerk]\nmodel = "main"\ninstructions = "Count."\n{own}'
    lines = calls(call("ask_clerk", goal="Count.")), final()
    rig = Rig(project, *lines, tools=["agent:clerk"], code=CONTRACT, flow=SENDS, more=child)
    assert rig.run(input=INPUT).status == "done"
    assert next(one for one in rig.model.prompts if one.instructions.startswith("Count.")).instructions.endswith(told)
    assert "CANARY" not in repr(rig.model.prompts)


def test_the_manifest_names_what_is_withheld(project):
    rig = Rig(project, code=CONTRACT, flow=SENDS + 'promises = { never_sends = ["card.number"] }')
    data = rig.load().manifest_sync("support")["data"]
    assert (data["everything_sent"], data["sent"], data["withheld"]) == (False, ["card.brand", "plan"], ["card.number"])


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        (SENDS + 'promises = { never_sends = ["card"] }', 'contradicted by sends, which has "card.brand"'),
        ('input = "tools.py:Account"\npromises = { never_sends = ["card"] }', "name what it may send in sends"),
        (SENDS.replace("plan", "plam"), "agents.support.sends"),
    ],
)
def test_a_wrong_path_or_a_broken_promise_fails_the_load(project, flow, message):
    with pytest.raises(ConfigError, match=message):
        Rig(project, code=CONTRACT, flow=flow).load()
