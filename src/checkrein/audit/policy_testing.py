"""Tests the rules with no model: on example cases, and on recorded history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Any

from checkrein.audit import records
from checkrein.config.project import included_by
from checkrein.core.actors import Actor
from checkrein.core.contracts import Contract, require
from checkrein.core.errors import ConfigError, InputError, hint
from checkrein.core.events import EffectResult, Event, Ruled
from checkrein.core.ladder import RUNGS, Rung
from checkrein.core.results import Printable
from checkrein.core.state import State
from checkrein.files.documents import read_documents
from checkrein.flows.agent.cases import ANCESTORS
from checkrein.flows.agent.transcript import Transcript
from checkrein.flows.project import Project
from checkrein.journal.store import reading
from checkrein.kernel.cases import Case
from checkrein.kernel.undo import is_undo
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
    """Rules and allow entries whose condition held in no case."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Change(Printable):
    """A recorded ruling that today's rules would change."""

    run: str
    tool: str
    was: Rung
    now: Rung
    rules_added: list[str]
    rules_dropped: list[str]


@dataclass(kw_only=True)
class Replay(Printable):
    """The result of `policy_replay`: today's rules, tried on recorded rulings."""

    judged: int = 0
    unchanged: int = 0
    not_judged: int = 0
    """Rulings whose content was pruned, or whose flow or tool is gone."""
    stricter: list[Change] = field(default_factory=list)
    """What would now be held or rejected."""
    looser: list[Change] = field(default_factory=list)
    """What would now get through, or get further."""


def _rule(project: Project, case: Case) -> Ruling:
    return project.kernel.policy.rule(case.target, case.values, at_least=case.at_least)


def test_policy(project: Project, files: Sequence[str | Path]) -> PolicyTest:
    config, contract = project.kernel.config, Contract(_CASE)
    results, exercised = [], set()
    for file in files or [config.root / CASES_FILE]:
        for document in read_documents(file):
            value = document.require()
            try:
                given = require(contract, value, "the case")
                ruling = _rule(project, _example(project, given))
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
    exercised |= included.pack_rules if (included := included_by(config)) else set()
    never_fired = [entry.id for entry in (*config.rules, *config.allow) if entry.id not in exercised]
    return PolicyTest(ok=all(result.passed for result in results), cases=results, never_fired=never_fired)


def _example(project: Project, given: dict[str, Any]) -> Case:
    flows = {name: flow for flow in project.ruled for target in flow.targets for name in target.names}
    for member in project.members.values():
        # A team's name stands for all its roles, and they have different tools.
        if given["on"] in member.above and given.get("tool") in member.toolbox.own:
            flows[given["on"]] = member
    if any(fnmatchcase(given["on"], name) for name in project.guard.config.tools):
        flows.setdefault(given["on"], project.guard)
    if given["on"] not in flows:
        raise InputError(f'on is "{given["on"]}", which is no flow or tool; {hint(given["on"], flows)}')
    actor = project.kernel.identify(Actor(**{"id": "someone"} | given.get("actor", {})))
    return flows[given["on"]].example(given["on"], given | {"actor": actor.for_rules()})


def replay(project: Project, actor: Actor | None) -> Replay:
    report = Replay()
    for rows in records.rows_of(project.kernel, actor):
        state = project.kernel.journal.fold(rows)
        with reading(state.run):
            rulings = list(_rule_again(project, state))
        for was, ruling in rulings:
            if ruling is None:
                report.not_judged += 1
                continue
            report.judged += 1
            if ruling.rung == was.rung:
                report.unchanged += 1
                continue
            side = report.stricter if RUNGS.index(ruling.rung) > RUNGS.index(was.rung) else report.looser
            added = [rule for rule in ruling.rules if rule not in was.rules]
            dropped = [rule for rule in was.rules if rule not in ruling.rules]
            side.append(
                Change(
                    run=state.run,
                    tool=was.tool,
                    was=was.rung,
                    now=ruling.rung,
                    rules_added=added,
                    rules_dropped=dropped,
                )
            )
    return report


def _rule_again(project: Project, state: State) -> Iterator[tuple[Ruled, Ruling | None]]:
    above = [
        project.kernel.journal.fold(rows) for run, _ in state.lineage if (rows := project.kernel.journal.rows(run))
    ]
    gone = len(above) < len(state.lineage) or any(one.pruned for one in (*above, state))
    for key, proposal in list(state.proposals.items()):
        if proposal.rulings and not is_undo(key):
            try:
                ruling = (
                    None if gone else _rule(project, project.flow_of(state).case(_as_ruled(state, key, above), key))
                )
            except ConfigError:
                ruling = None
            yield proposal.rulings[-1], ruling


def _as_ruled(state: State, key: str, above: list[State]) -> State:
    """An agent's run, and those above it, without the calls that came after this one's last ruling."""
    if state.started.flow != "agent":
        return state
    proposal, then = state.proposal(key), state
    ruled = proposal.rulings[-1]
    if proposal.result is None and key not in state.returned:
        # The flow itself looks back only for a call that is over.
        then = State(state.run, state.events[: ruled.seq])
        then.proposal(key).edit = proposal.edit
    ancestors = []
    for parent, child in pairwise([*above, state]):
        later = (event.seq - 1 for event in parent.events if event.at > ruled.at or _reports_on(event, child))
        ancestors.append(Transcript.of(parent, next(later, None)))
    then.derived[ANCESTORS] = ancestors
    return then


def _reports_on(event: Event, child: State) -> bool:
    return isinstance(event, EffectResult) and event.child == child.run
