"""Tests the rules with no model: on example cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from checkrein.core.actors import Actor
from checkrein.core.contracts import Contract, require
from checkrein.core.errors import InputError, hint
from checkrein.core.ladder import RUNGS, Rung
from checkrein.core.results import Printable
from checkrein.files.documents import read_documents
from checkrein.flows.project import Project
from checkrein.kernel.cases import Case
from checkrein.kernel.flow import Flow
from checkrein.kernel.observations import imagine
from checkrein.policy import Ruling

CASES_FILE = "policy-cases.yaml"
_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_ACTOR = {"id": _TEXT, "tenant": {"type": ["string", "null"]}, "groups": _TEXTS}
_RUN = {"calls": {"type": "array"}, "untrusted": {"type": "boolean"}, "trusted_args": {"type": "object"}}
_CASE = {
    "type": "object",
    "properties": {
        "name": _TEXT,
        "on": _TEXT,
        "input": {},
        "answer": {},
        "demand": _TEXT,
        "plan": {},
        "complexity": {"enum": ["simple", "complex"]},
        "tool": _TEXT,
        "args": {"type": "object"},
        "run": {"type": "object", "properties": _RUN, "additionalProperties": False},
        "actor": {"type": "object", "properties": _ACTOR, "additionalProperties": False},
        "url": _TEXT,
        "element": {"type": "object"},
        "request": {"type": "object"},
        "lookups": {"type": "object"},
        "quotas": {"type": "object", "additionalProperties": {"type": "number", "minimum": 0}},
        "now": _TEXT,
        "expect": {"enum": list(RUNGS)},
        "rules": _TEXTS,
    },
    "required": ["on", "expect"],
    "additionalProperties": False,
}


@dataclass(frozen=True, kw_only=True)
class CaseResult(Printable):
    """One example case, with the ruling that it expected and the one that it got."""

    case: str
    passed: bool
    expected: Rung
    ruling: Rung
    expected_rules: list[str] | None
    rules: list[str]


@dataclass(frozen=True, kw_only=True)
class PolicyTest(Printable):
    """The result of `policy_test`."""

    ok: bool
    cases: list[CaseResult]
    never_fired: list[str]
    """Rules, allow entries and quotas whose condition held in no case."""


def _rule_example(project: Project, given: dict[str, Any]) -> Ruling:
    case = case_of_example(project, given)
    observed = imagine(project.kernel, case.target, case.values, given)
    return project.kernel.policy.rule(case.target, case.values, at_least=case.at_least, observed=observed)


def test_policy(project: Project, files: Sequence[str | Path]) -> PolicyTest:
    config, contract = project.kernel.config, Contract(_CASE)
    results, exercised = [], set()
    for file in files or [config.root / CASES_FILE]:
        for document in read_documents(file):
            value = document.require()
            try:
                given = require(contract, value, "the case")
                ruling = _rule_example(project, given)
            except InputError as error:
                raise InputError(f"{document.where}: {error}") from None
            exercised |= {*ruling.allowed, *(fired.id for fired in ruling.fired if not fired.error)}
            results.append(
                CaseResult(
                    case=given.get("name", document.where),
                    passed=ruling.rung == given["expect"] and set(given.get("rules", ruling.rules)) == {*ruling.rules},
                    expected=given["expect"],
                    ruling=ruling.rung,
                    expected_rules=given.get("rules"),
                    rules=list(ruling.rules),
                )
            )
    if not results:
        raise InputError("there are no cases to run")
    # A pack has its own cases.
    exercised |= project.pack_rules
    ids = [entry.id for entry in (*config.rules, *config.allow)] + [quota.id for quota in config.quotas]
    never_fired = [id for id in ids if id not in exercised]
    return PolicyTest(ok=all(result.passed for result in results), cases=results, never_fired=never_fired)


def case_of_example(project: Project, given: dict[str, Any], flow: Flow | None = None) -> Case:
    actor = project.kernel.identify(Actor(**{"id": "someone"} | given.get("actor", {})))
    return (flow or _flow_of(project, given)).example(given["on"], given | {"actor": actor.for_rules()})


def _flow_of(project: Project, given: dict[str, Any]) -> Flow:
    flows = {name: flow for flow in project.ruled for target in flow.targets for name in target.names}
    for member in project.members.values():
        # A team's name stands for all its roles, and they have different tools.
        if given["on"] in member.above and given.get("tool") in member.toolbox.own:
            flows[given["on"]] = member
    if any(fnmatchcase(given["on"], name) for name in project.guard.config.tools):
        flows.setdefault(given["on"], project.guard)
    if given["on"] not in flows:
        raise InputError(f'on is "{given["on"]}", which is no flow or tool; {hint(given["on"], flows)}')
    return flows[given["on"]]
