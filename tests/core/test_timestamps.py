from datetime import date, datetime

import pytest
from pydantic import BaseModel

from checkrein.core.contracts import Contract, format_problems

DATE, TIME = {"type": "string", "format": "date"}, {"type": "string", "format": "date-time"}


class Post(BaseModel):
    at: list[date | datetime | None]


def listing(schema, **more):
    return {"properties": {"at": {"items": schema}}, **more}


EITHER = {
    "anyOf": listing({"anyOf": [DATE, TIME, {"type": "null"}]}),
    "oneOf": listing({"oneOf": [DATE, TIME]}),
    "$ref": listing({"$ref": "#when"}, **{"$defs": {"a": {"$anchor": "when", "anyOf": [DATE, {"allOf": [TIME]}]}}}),
    "around": {"anyOf": [listing(DATE), listing(TIME)]},
    "python": Post,
}
SPELLINGS = {
    "2026-01-31": "2026-01-31",
    "2026-1-5": "2026-01-05",
    "2026-01-31 09:00:00 +0100": "2026-01-31T09:00:00+01:00",
    "2026-1-5t9:00:00.5-5": "2026-01-05T09:00:00.5-05:00",
    "2026-01-31 \t09:00:00. Z": "2026-01-31T09:00:00Z",
    "2026-01-31 9:00 +530": "2026-01-31T09:00:00+05:30",
    "2026-01-31 09:00:00 UTC": "2026-01-31T09:00:00Z",
}


@pytest.mark.parametrize("source", EITHER.values(), ids=EITHER)
def test_each_spelling_of_a_timestamp_is_read_wherever_a_contract_takes_one(source):
    for typed, meant in SPELLINGS.items():
        value, problems = Contract(source).check({"at": [typed]})
        assert not problems
        assert datetime.fromisoformat(value["at"][0]) == datetime.fromisoformat(meant)


@pytest.mark.parametrize("source", EITHER.values(), ids=EITHER)
def test_a_time_zone_is_assumed_only_when_asked(source):
    contract, value = Contract(source), {"at": ["2026-01-31 09:00:00"]}
    assert contract.check(value)[1]
    assert contract.check(value, assume_utc=True) == ({"at": ["2026-01-31T09:00:00Z"]}, [])


@pytest.mark.parametrize(
    ("schema", "typed", "said"),
    [
        ({"anyOf": [DATE, TIME]}, "2026-01-31 09:00:00", "has no time zone"),
        ({"anyOf": [DATE, TIME, {"type": "null"}]}, "31/01/2026", "a date such as 2026-01-31 or a time such as"),
        ({"anyOf": [DATE, TIME]}, "2026-02-30 09:00:00Z", "it must be a date"),
        (DATE, "2026-01-31 09:00:00Z", "it must be a date"),
        (TIME, "2026-01-31", "it must be a time"),
        (TIME | {"pattern": "T"}, "2026-01-31 09:00:00Z", "a match for T"),
    ],
)
def test_what_is_not_the_timestamp_asked_for_is_refused(schema, typed, said):
    assert said in format_problems(Contract(schema).check(typed)[1])


def test_text_that_the_contract_takes_as_it_stands_is_left_alone():
    contract = Contract({"properties": {"at": TIME, "note": {"anyOf": [TIME, {"type": "string"}]}}})
    typed = "2026-01-31 09:00:00 Z"
    assert contract.check({"at": typed, "note": typed}) == ({"at": "2026-01-31T09:00:00Z", "note": typed}, [])
