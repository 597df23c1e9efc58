"""Tries today's rules on recorded rulings. It needs no model and no look-up, since what they gave is on record."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from checkrein.audit import records
from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError
from checkrein.core.events import EffectResult, Event, Observed, Ruled
from checkrein.core.ladder import RUNGS, Rung
from checkrein.core.results import Printable
from checkrein.core.state import State
from checkrein.flows.agent.transcript import ANCESTORS, Transcript
from checkrein.flows.project import Project
from checkrein.journal.store import reading
from checkrein.kernel.authority import needed
from checkrein.kernel.cases import named_by, ruling_on
from checkrein.kernel.observations import on_record
from checkrein.kernel.undo import is_undo
from checkrein.policy import Ruling


@dataclass(frozen=True, kw_only=True, slots=True)
class Change(Printable):
    """A recorded ruling that today's rules would change."""

    run: str
    tool: str
    was: Rung
    now: Rung
    rules_added: list[str]
    rules_dropped: list[str]
    approvers_added: list[str] = field(default_factory=list)
    """Groups that would now have to approve it too. `approvers_dropped` has those that no longer would."""
    approvers_dropped: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Replay(Printable):
    """The result of `policy_replay`: today's rules, tried on recorded rulings."""

    judged: int = 0
    unchanged: int = 0
    not_judged: int = 0
    """Rulings whose content was pruned, whose flow or tool is gone, or that lack a look-up or a total."""
    stricter: list[Change] = field(default_factory=list)
    """What would now be held or rejected."""
    looser: list[Change] = field(default_factory=list)
    """What would now be treated less strictly."""


class _Again(NamedTuple):
    """A ruling made again, with whom it asked for then and whom it would ask for now."""

    ruling: Ruling
    asked: set[str]
    asks: set[str]


def replay(project: Project, actor: Actor | None) -> Replay:
    report = Replay()
    for rows in records.rows_of(project.kernel, actor):
        state = project.kernel.journal.fold(rows)
        with reading(state.run):
            rulings = list(_rule_again(project, state))
        for was, again in rulings:
            step = _step(was, again) if again else 0
            # What is not on record could only have raised it.
            if again is None or (again.ruling.provisional and step <= 0):
                report.not_judged += 1
                continue
            report.judged += 1
            if step:
                (report.stricter if step > 0 else report.looser).append(_change(state, was, again))
            else:
                report.unchanged += 1
    return report


def _step(was: Ruled, again: _Again) -> int:
    """Above 0 for stricter. Where one group has taken another's place, someone is no longer asked, which is looser."""
    ruling = again.ruling
    if ruling.rung != was.rung or ruling.rung != "human_review":
        return RUNGS.index(ruling.rung) - RUNGS.index(was.rung)
    if ruling.sent_back or was.sent_back:
        return ruling.sent_back - was.sent_back
    return -1 if again.asked - again.asks else len(again.asks - again.asked)


def _change(state: State, was: Ruled, again: _Again) -> Change:
    held = was.rung == again.ruling.rung
    return Change(
        run=state.run,
        tool=was.tool,
        was=was.rung,
        now=again.ruling.rung,
        rules_added=[rule for rule in again.ruling.rules if rule not in was.rules],
        rules_dropped=[rule for rule in was.rules if rule not in again.ruling.rules],
        approvers_added=sorted(again.asks - again.asked) if held else [],
        approvers_dropped=sorted(again.asked - again.asks) if held else [],
    )


def _rule_again(project: Project, state: State) -> Iterator[tuple[Ruled, _Again | None]]:
    above = [
        project.kernel.journal.fold(rows) for run, _ in state.lineage if (rows := project.kernel.journal.rows(run))
    ]
    gone = len(above) < len(state.lineage) or any(one.pruned for one in (*above, state))
    for key, proposal in list(state.proposals.items()):
        if proposal.rulings and not is_undo(key):
            try:
                again = None if gone else _judge(project, state, key, above)
            except ConfigError:
                again = None
            yield proposal.rulings[-1], again


def _judge(project: Project, state: State, key: str, above: list[State]) -> _Again:
    flow, proposal = project.flow_of(state), state.proposal(key)
    case, was = flow.case(_as_ruled(state, key, above), key), proposal.rulings[-1]
    observed = Observed(now=was.at).including(on_record(was))
    ruling = ruling_on(project.kernel.policy, case, observed, "recorded")
    held = [one for one in state.approvals.values() if one.proposal == key and not one.unknown_outcome]
    if len(held) == 1 and not held[0].edits and held[0].shown is was:
        # The approval names the flow's own groups too.
        return _Again(ruling, set(held[0].opened.needs), set(needed(state, flow.config, case, ruling)))
    # A ruling of the first format does not name its groups, and a rule that still fires is taken to have kept its own.
    kept = {group for rule in ruling.fired if rule.id in was.rules for group in rule.approvers}
    return _Again(ruling, set(was.approvers) or kept, set(named_by(case, ruling)))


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
