import json
from datetime import date
from enum import StrEnum

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, field_validator

from checkrein import ConfigError
from checkrein.core.contracts import MAX_PROBLEMS, Contract, format_problems

from support.providers import Provider

PLACE = {"enum": ["staging", "production"]}
ANYTHING = Contract({})


def holding(schema, **more):
    return Contract({"type": "object", "properties": {"x": schema}, **more})


@pytest.mark.parametrize(
    ("schema", "value", "complaint"),
    [
        (PLACE, "prod", 'x is "prod"; it must be one of "staging", "production"'),
        ({"type": "number"}, "5", 'x is "5"; it must be of type number'),
        ({"type": "integer"}, True, "x is true; it must be of type integer"),
        ({"maximum": 1}, 85, "x is 85; at most 1"),
        ({"maximum": 1}, 10**200, "; at most 1"),
        ({"maxLength": 2}, "äöü", "x has 3 characters; at most 2"),
        ({"format": "date"}, "01/02/2026", "a date such as 2026-01-31"),
        ({"const": "a"}, "b", '"a"'),
        ({"items": {"required": ["id"]}}, [{"id": 1}, {}], "x[1].id is missing"),
        ({"anyOf": [{"type": "null"}, {"type": "string", "minLength": 2}]}, "a", "x has 1 characters; at least 2"),
        ({"properties": {"colour": {}}, "additionalProperties": False}, {"color": 1}, 'did you mean "colour"?'),
        ({"additionalProperties": False}, {"color": 1}, "x"),
    ],
)
def test_a_complaint_names_the_field_and_what_it_must_be(schema, value, complaint):
    assert complaint in format_problems(holding(schema).check({"x": value})[1])


def test_complaints_are_few_and_short():
    _, problems = holding({"items": {"type": "number"}}).check({"x": ["y" * 10_000] * 100})
    assert len(problems) == MAX_PROBLEMS
    assert len(format_problems(problems)) < 3000


@pytest.mark.parametrize("typed", [" Production", "PRODUCTION\t", "production\u00a0"])
@pytest.mark.parametrize(
    ("schema", "wrap"),
    [
        (PLACE, str),
        ({"const": "production"}, str),
        ({"$ref": "#/$defs/place"}, str),
        ({"allOf": [PLACE]}, str),
        ({"anyOf": [PLACE, {"type": "string"}]}, str),
        ({"items": PLACE}, lambda value: [value]),
        ({"prefixItems": [{}, PLACE]}, lambda value: [" Staging", value]),
        ({"additionalProperties": PLACE}, lambda value: {"any": value}),
    ],
)
def test_a_listed_value_is_read_whatever_its_case_and_spaces(schema, wrap, typed):
    contract = holding(schema, **{"$defs": {"place": PLACE}})
    assert contract.check({"x": wrap(typed), "free": typed}) == ({"x": wrap("production"), "free": typed}, [])


def test_values_that_differ_only_in_case_are_not_guessed_between():
    contract = Contract({"enum": ["mb", "MB"]})
    assert contract.check("MB") == ("MB", [])
    assert contract.check("Mb")[1]


@pytest.mark.parametrize("form", ["%s", " %s\n", "```json\n%s\n```", "Here:\r\n```\r\n%s\r\n```\r\nDone."])
@given(text=st.text() | st.just('a\n```json\n{"b": 1}\n```\n'))
def test_a_fence_is_unwrapped_and_strings_are_never_altered(form, text):
    assert ANYTHING.read(form % json.dumps({"x": text}, ensure_ascii=False)) == ({"x": text}, [])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (" \n", "is empty"),
        ('{"a": [1, 2', "cut off"),
        ('```json\n{"a": "b\n```', "JSON"),
        ('```json\n{"a": 1}', "JSON"),
        ('{"a": 1} {"a": 2}', "exactly one"),
        ('```json\n{"a": 1}\n```\n```json\n{"a": 2}\n```', "exactly one"),
        ('{"a": 1}\n```json\n{"a": 2}\n```', "exactly one"),
        ('{"a": 1, "a": 2}', "occurs twice"),
        ('{"a": 1,}', "JSON"),
        ('{"a": NaN}', "NaN"),
        ('{"a": 1e999}', "1e999"),
        ('"\\ud800"', "surrogate"),
        pytest.param("9" * 5000, "digits", id="long number"),
        pytest.param("[" * 65 + "]" * 65, "nested", id="deep"),
        pytest.param("[" * 100_000, "nested", id="very deep"),
        pytest.param(f'"{"x" * 2**23}"', "8 MB", id="large"),
    ],
)
def test_what_is_not_one_json_value_is_never_repaired(text, complaint):
    value, problems = ANYTHING.read(text)
    assert value is None
    assert complaint in format_problems(problems)


class Place(StrEnum):
    STAGING = "staging"
    PRODUCTION = "production"


class Change(BaseModel):
    place: Place
    until: date | None = None
    replicas: int = 1

    @field_validator("replicas")
    @classmethod
    def _odd(cls, replicas):
        if 10 // replicas and replicas % 2 == 0:
            raise ValueError("it must be odd")
        return replicas


def test_a_pydantic_contract_fills_in_defaults_and_builds_its_model():
    contract = Contract(Change)
    value, problems = contract.check({"place": " Production", "until": "2027-01-15"})
    assert (value, problems) == ({"place": "production", "until": "2027-01-15", "replicas": 1}, [])
    assert contract.build(value) == Change(place=Place.PRODUCTION, until=date(2027, 1, 15))


@pytest.mark.parametrize(("replicas", "complaint"), [(2, "must be odd"), (0, "ZeroDivisionError"), ("3", "integer")])
def test_a_validator_that_refuses_or_crashes_is_a_complaint(replicas, complaint):
    assert complaint in format_problems(Contract(Change).check({"place": "staging", "replicas": replicas})[1])


@pytest.mark.parametrize("schema", [{"type": "text"}, {"$ref": "#/$defs/none"}, {"pattern": "("}])
def test_a_broken_schema_fails_the_load(schema):
    with pytest.raises(ConfigError, match="not a usable JSON Schema"):
        holding(schema)


def test_a_remote_reference_is_refused():
    with Provider("openai") as server, pytest.raises(ConfigError, match="not a usable JSON Schema"):
        Contract({"$ref": f"{server.url}/schema.json"})
