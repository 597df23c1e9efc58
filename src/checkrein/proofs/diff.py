"""`policy diff`: whether a change lets anything get further than it did."""

from collections.abc import Iterator
from dataclasses import replace

import z3

from checkrein.config import Config, name_of
from checkrein.core.errors import InputError
from checkrein.flows.project import Project
from checkrein.kernel.authority import is_refused
from checkrein.policy.quotas import expressions_of
from checkrein.proofs.contracts import Narrowing
from checkrein.proofs.examples import CONTRACTS, Example, confirm
from checkrein.proofs.results import ASSUMPTIONS, Claim, PolicyProof, worst
from checkrein.proofs.rulings import REVIEW, Proposal, parsed
from checkrein.proofs.search import SOLVING, Question, Violation, settle
from checkrein.proofs.subjects import Subject, subjects_of
from checkrein.proofs.values import TRUE, Term

_OWN_ASSUMPTION = "The code of tools, look-ups and validators does what it did before."


def diff(old: Project, new: Project) -> PolicyProof:
    before = {subject.name: subject for subject in subjects_of(old)}
    claims = list(_settings(old.kernel.config, new.kernel.config))
    with SOLVING:
        for subject in subjects_of(new):
            claims += _claims(before.get(subject.name), subject)
    assumptions = [*ASSUMPTIONS, _OWN_ASSUMPTION]
    return PolicyProof(status=worst(claims), claims=claims, never_fire=[], never_matter=[], assumptions=assumptions)


def _claims(old: Subject | None, new: Subject) -> Iterator[Claim]:
    if old is None:
        yield _admitted(None, new, "it is new")
        return
    if added := sorted(set(new.later) - set(old.later)):
        yield Claim(name=new.name, status="unknown", reason=f"These are new: {', '.join(added)}.")
    now, was = new.target.variables, old.target.variables
    if wider := [name for name in CONTRACTS if name in now and not Narrowing(now[name], was.get(name, {})).holds()]:
        yield _admitted(old, new, f"the contract of its {' and '.join(wider)} has changed")
    yield settle(_loosened(old, new))


def _admitted(old: Subject | None, new: Subject, why: str) -> Claim:
    """Whether something that could not even be proposed now escapes rejection."""

    def goes_wrong(proposal: Proposal) -> Term:
        passes = z3.Not(proposal.ruled(new).reaches(REVIEW + 1))
        # What the solver knows of a contract admits too much, so its opposite can guide a search and never a proof.
        return z3.And(passes, z3.Not(proposal.fits(old)) if old and proposal.universe.longest else TRUE)

    def check(example: Example) -> Violation | None:
        if (found := confirm(new, example)).level > REVIEW or (old and _is_valid(old, example)):
            return None
        return Violation(f"This could not be proposed before, and is now ruled {found}: {why}.", "reject", found.gist)

    claim = settle(Question(new.name, new, goes_wrong, check, _conditions(new)))
    return replace(claim, reason=f"It may admit more, since {why}.") if claim.status == "unknown" else claim


def _is_valid(subject: Subject, example: Example) -> bool:
    try:
        confirm(subject, example)
    except InputError:
        return False
    return True


def _loosened(old: Subject, new: Subject) -> Question:
    def goes_wrong(proposal: Proposal) -> Term:
        return proposal.ruled(new).is_looser_than(proposal.ruled(old))

    def check(example: Example) -> Violation | None:
        was, now = confirm(old, example), confirm(new, example)
        asks_fewer = now.level == was.level == REVIEW and was.needs - now.needs
        may_now_run = is_refused(was.case, was.ruling) and not is_refused(now.case, now.ruling)
        if now.level >= was.level and not asks_fewer and not may_now_run:
            return None
        dropped = ", ".join(f'"{id}"' for id in was.ruling.rules if id not in now.ruling.rules)
        now_said = "only confirmed by the requester" if str(was) == str(now) else f"ruled {now}"
        reason = f"This was ruled {was}, and is now {now_said}."
        if may_now_run and now.level >= was.level:
            reason = f"This went back to the model, and is now ruled {now}, so a yes lets it run."
        reason += f" No longer fires: {dropped}." * bool(dropped)
        return Violation(reason, was.ruling.rung, (was.gist, now.gist))

    return Question(new.name, new, goes_wrong, check, _conditions(old) & _conditions(new) - _moved(old, new))


def _conditions(subject: Subject) -> set[str]:
    config = subject.project.kernel.config
    return {entry.when for entry in (*config.rules, *config.allow)}


def _moved(old: Subject, new: Subject) -> set[str]:
    """The conditions of entries in which anything has changed."""
    configs = old.project.kernel.config, new.project.kernel.config
    was, now = ({entry.id: entry for entry in (*config.rules, *config.allow)} for config in configs)
    return {entry.when for entry in (*was.values(), *now.values()) if was.get(entry.id) != now.get(entry.id)}


def _settings(old: Config, new: Config) -> Iterator[Claim]:
    """What bears on rulings, and yet is the same for every input."""
    yield from _groups(old, new)
    if new.guard.watch_only and not old.guard.watch_only:
        yield Claim(name="guard.watch_only", status="refuted", reason="The guard no longer stops any call.")
    quotas = {quota.id: quota for quota in new.quotas}
    for was, now in ((was, quotas[was.id]) for was in old.quotas if was.id in quotas):
        if now.window < was.window:
            yield Claim(
                name=f"quota {was.id}", status="refuted", reason="Its window is shorter, so totals fall sooner."
            )
        elif (now.amount, now.per) != (was.amount, was.per) or not set(was.on) <= set(now.on):
            yield Claim(name=f"quota {was.id}", status="unknown", reason="It counts other things than it did.")
    for name in sorted(new.lookups.keys() & old.lookups.keys()):
        first, second = ((name_of(config.lookups[name].get), config.lookups[name].on) for config in (old, new))
        if first != second:
            yield Claim(name=f"lookups.{name}", status="unknown", reason="It may give other values than it did.")
    has_unlisted = new.mcp or new.guard.tools or "guard" in new.model_fields_set
    if has_unlisted and _of_unlisted_tools(new) != _of_unlisted_tools(old):
        reason = "These tables set the floors and confirmations of tools that are not known yet, and they have changed."
        yield Claim(name="tools, mcp and guard", status="unknown", reason=reason)


def _groups(old: Config, new: Config) -> Iterator[Claim]:
    """A proof compares rulings on the same `actor.groups`, and this table adds to those."""
    for name in sorted(old.groups.keys() | new.groups.keys()):
        was, now = (set(config.groups.get(name, ())) for config in (old, new))
        if name in old.groups and (added := sorted(now - was)):
            yield Claim(name=f"groups.{name}", status="refuted", reason=f"It now has {', '.join(added)} in it.")
        elif was != now and _reads_groups(new):
            reason = "Its members have changed, and a condition reads the actor's groups."
            yield Claim(name=f"groups.{name}", status="unknown", reason=reason)


def _reads_groups(config: Config) -> bool:
    conditions = [parsed(entry.when) for entry in (*config.rules, *config.allow)]
    conditions += (expression for quota in config.quotas for expression in expressions_of(quota))
    return any(path[:2] in (("actor",), ("actor", "groups")) for one in conditions for path in one.paths)


def _of_unlisted_tools(config: Config) -> object:
    tools = {name: (table.floor, table.read_only, table.confirm) for name, table in config.tools.items()}
    served = {name: (agent.tools, agent.approvers) for name, agent in config.agents.items() if config.mcp}
    return tools, config.mcp, config.guard.unruled_tools, str(served)
