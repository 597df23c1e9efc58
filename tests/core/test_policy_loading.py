from typing import Any, Literal

import pytest
from pydantic import BaseModel

from checkrein.config import Allow, Rule
from checkrein.core.errors import ConfigError
from checkrein.policy import Policy, Target


class Piece(BaseModel):
    title: str
    minutes: int
    parts: list["Piece"] = []


class Request(BaseModel):
    environment: Literal["staging", "production"]
    regions: list[Literal["eu", "us"]]
    amount: float
    note: str | None = None
    urgent: bool = False
    pieces: list[Piece]
    first: Piece | None = None
    labels: dict[str, str]
    extra: dict[str, Any]


def fields(**kinds):
    return {"type": "object", "properties": {name: {"type": kind} for name, kind in kinds.items()}}


def tool(name, args):
    return Target(("support", name), {"tool": {"type": "string"}, "args": args}, "human_review")


INFRA = Target(("infra",), {"input": Request.model_json_schema()}, "auto_approve")
TARGETS = [
    INFRA,
    tool("refund", fields(order="integer", amount="number")),
    tool("lookup", fields(order="string")),
]


def load(when, on="infra", targets=TARGETS, **options):
    return Policy([Rule(id="r", on=on, when=when, then="reject")], [], targets, **options)


def refusal(*args, **options):
    with pytest.raises(ConfigError, match=r'^rule "r" ') as caught:
        load(*args, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "when",
    [
        'input.enviroment == "production"',
        "has(input.enviroment)",
        'input["enviroment"] == "production"',
        '"enviroment" in input',
        'input.urgent || (input.amount > 1 ? input.enviroment : "") == "staging"',
    ],
)
def test_a_misspelt_field_is_refused_with_the_right_one(when):
    assert refusal(when) == 'rule "r" reads input.enviroment; the contract has input.environment'


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ("input.amount >", "syntax error in its condition, at line 1, column 15"),
        ("input.urgent and true", "syntax error"),
        ("(" * 50 + "true" + ")" * 50, "nested too deeply"),
        ("inptu.urgent", 'did you mean "input"?'),
        ("input.environment == production", 'unknown variable "production"'),
        ('input.note.lower() == "a"', 'did you mean "lowerAscii"?'),
        ("input.pieces.sum() > 1", "calls sum() in a form that it does not have"),
        ('input.amount.startsWith("1")', "calls startsWith() on input.amount (a number)"),
        ('input.regions.contains("eu")', "calls contains() on input.regions (a list)"),
        ("input.pieces.exists(p, p.minuts > 1)", "reads p.minuts; the contract has p.minutes"),
        ("input.pieces.filter(p, p.minutes > 1).all(q, q.parts[0].titel != '')", "has q.parts[...].title"),
        ("input.pieces.map(p, p.title).exists(t, t > 1)", "compares t (a string) with a number"),
        ("input.first.minuts > 1", "the contract has input.first.minutes"),
        ("input.pieces.minutes > 1", "input.pieces is a list, which has no fields"),
        ("input.amount.all(a, true)", "not a list"),
        ('input.amount == "500"', 'compares input.amount (a number) with "500" (a string)'),
        ('input.amount != "500"', "of one type"),
        ('input.amount < "500"', "of one type"),
        ('input.amount in [1, "2"]', "of one type"),
        ("1 in input.regions", "of one type"),
        ("input.regions == [1]", "of one type"),
        ('input.regions == "eu"', "of one type"),
        ('input.urgent == "true"', "of one type"),
        ("input.labels.team == 1", "of one type"),
        ("input.labels[input.environment] == 1", "of one type"),
        ("input.note == input.first", "of one type"),
        ("input.regions > 2", "size()"),
        ('"a" in input.note', "contains()"),
        ("input.amount == null", "has()"),
        ('input.environment == "prod"', "which the contract does not list"),
        ('"Production" != input.environment', 'did you mean "production"?'),
        ('input.environment in ["staging", "prod"]', "does not list"),
        ('"asia" in input.regions', "the choices are eu, us"),
        ('input.regions.exists(r, r == "asia")', "does not list"),
        ('input.environment >= "staging"', "by the alphabet"),
        ('input.note.matches("(a")', "invalid regular expression"),
        ('timestamp(input.note) > timestamp("today")', 'gives timestamp() "today"'),
        ("input.amount + input.note > 1", "calculates with"),
        ("timestamp(input.note) + 1 > 1", "calculates with"),
        ("sum(input.pieces) > 1", "use map()"),
        ("input.amount", "needs true or false"),
        ("input.urgent && input.note", "needs true or false"),
        ("input.pieces.all(p, p.minutes)", "needs true or false"),
    ],
)
def test_a_condition_that_cannot_work_is_refused_with_the_cause(when, message):
    assert message in refusal(when)


@pytest.mark.parametrize(
    "when",
    [
        "input.amount < 1 && size(input.pieces) < 1.5 && input.amount * 1.5 > 2 && -input.amount < 0",
        'input.note == null || input.note.lowerAscii().trim().startsWith("a")',
        "input.first != null && input.first.parts.all(p, p.parts.all(p, p.minutes > 0))",
        'input.labels.anything == "a" && input.extra.a.b[0] == 1 && "team" in input.labels',
        'input.labels.exists(key, input.labels[key] == "a")',
        'input.regions == [] || input.regions + ["x"] == ["eu", "x"]',
        '{"staging": 5, "production": 1}[input.environment] < input.amount',
        'input.note.split(",").exists(word, word.substring(input.pieces[0].minutes) == "a")',
        "input.pieces.exists_one(p, p.minutes % 5 == 0) && type(input.note) == string",
        "input.urgent",
    ],
)
def test_a_sound_condition_loads(when):
    assert [rule.when for rule in load(when).rules_for(INFRA)] == [when]


@pytest.mark.parametrize(
    ("schema", "sound", "wrong"),
    [
        (fields(a="string") | {"additionalProperties": True}, "has(input.a)", "has(input.b)"),
        (fields(a="string") | {"additionalProperties": {"type": "integer"}}, "input.b > 1", "input.b == ''"),
        (fields() | {"patternProperties": {"^x-": {}}}, "input['x-a'] == 1", "input['y-a'] == 1"),
        ({"allOf": [fields(a="string"), fields(b="number")]}, "size(input.a) > input.b", "input.a > input.b"),
        ({"oneOf": [fields(a="string"), fields(a="number")]}, "input.a in ['', 1]", "input.a == true"),
        (fields(a="string") | {"anyOf": [{"required": ["a"]}, {}]}, "has(input.a)", "has(input.b)"),
        (fields(a="string") | {"if": {}, "then": fields(b="number")}, "input.b > 1", "input.c > 1"),
        ({"properties": {"a": {"const": "x"}, "b": {"$ref": "#"}}}, "input.b.a == 'x'", "input.b.a == 'y'"),
        ({"anyOf": [{"enum": ["x"]}, {"type": "null"}, {"const": "y"}]}, "input == 'y'", "input == 'z'"),
    ],
)
def test_checks_follow_the_schema_through_its_keywords(schema, sound, wrong):
    targets = [Target(("infra",), {"input": schema}, "auto_approve")]
    load(sound, targets=targets)
    assert "input" in refusal(wrong, targets=targets)


def test_an_id_is_used_once_across_rules_and_allow_entries():
    rule = Rule(id="same", on="infra", when="true", then="reject")
    with pytest.raises(ConfigError, match='allow entry "same" has the id of an earlier'):
        Policy([rule], [Allow(id="same", on="infra", when="true")], TARGETS)


@pytest.mark.parametrize("on", ["Infra", "infar", ["refund", "infar"], "Infr*"])
def test_an_on_that_matches_nothing_is_refused_with_the_nearest_name(on):
    assert 'matches no flow or tool; did you mean "infra"?' in refusal("true", on)


@pytest.mark.parametrize("on", ["files.write_file", "files.*", "*.write_file", "*"])
def test_a_rule_on_a_name_that_is_not_known_yet_loads_and_applies_when_it_is(on):
    policy = load('args.path == "a"', on, later=["files.*"])
    assert policy.rule(tool("files.write_file", {}), {"args": {"path": "a"}}).rung == "reject"


@pytest.mark.parametrize("on", ["file.write_file", "git.*"])
def test_names_that_are_not_known_yet_excuse_no_other(on):
    assert "matches no flow or tool" in refusal("true", on, later=["files.*"])


def test_a_field_must_exist_in_one_of_several_targets():
    assert "the contract has args.amount" in refusal("args.amuont > 1", "*")


@pytest.mark.parametrize("on", ["support", ["refund", "lookup"]])
@pytest.mark.parametrize("when", ["args.amount > 1", "args.amount > 9 || args.amount < 1", "args.order == 7"])
def test_a_condition_that_can_never_work_on_a_named_target_is_refused(on, when):
    assert 'cannot work on "support.lookup"' in refusal(when, on)


@pytest.mark.parametrize(
    ("on", "when", "rung"),
    [
        ("support", "has(args.amount) && args.amount > 1", "human_review"),
        ("support", 'tool == "refund" && args.amount > 1', "human_review"),
        ("*", "args.amount > 1", "reject"),
    ],
)
def test_a_field_that_one_target_lacks_fires_the_rule_there_unless_guarded(on, when, rung):
    assert load(when, on).rule(TARGETS[2], {"tool": "lookup", "args": {"order": "7"}}).rung == rung
