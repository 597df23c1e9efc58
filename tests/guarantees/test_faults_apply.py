"""`make prove` takes minutes, so this only holds its faults to today's source."""

import ast
import re
import tomllib

import pytest

from support.projects import ROOT

pytestmark = pytest.mark.databases("sqlite")
GATES = tomllib.loads((ROOT / "guarantees.toml").read_text())["gates"]


def test_each_of_the_twelve_guarantees_has_its_tests_and_two_faults():
    assert len(GATES) == 12
    for gate in GATES.values():
        assert len(gate["defects"]) >= 2
        assert all((ROOT / "tests" / "guarantees" / name).is_file() for name in re.findall(r"[\w./]+\.py", gate["run"]))


@pytest.mark.parametrize(
    "fault", [fault for gate in GATES.values() for fault in gate["defects"]], ids=lambda f: f["name"]
)
def test_a_fault_still_applies_in_one_place_and_must_fail_an_assertion(fault):
    source = (ROOT / fault["file"]).read_text()
    assert source.count(fault["find"]) == 1, "the source has changed; mend this fault in guarantees.toml"
    ast.parse(source.replace(fault["find"], fault["replace"]))
    assert fault["expect"] in (": AssertionError", "DID NOT RAISE")
