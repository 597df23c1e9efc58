"""From the solver's answer to a small case for `policy test`, and that case's real ruling."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import z3

from checkrein.audit.policy_testing import case_of_example
from checkrein.core.errors import InputError
from checkrein.core.events import Observed
from checkrein.core.ladder import RUNGS
from checkrein.kernel.authority import approvers
from checkrein.kernel.cases import Case
from checkrein.kernel.observations import imagine
from checkrein.policy import Ruling
from checkrein.policy.cel import NOW
from checkrein.policy.reasons import LOOKUPS
from checkrein.proofs.conditions import SECONDS
from checkrein.proofs.rulings import A_REVIEW, REVIEW, Proposal
from checkrein.proofs.subjects import Subject
from checkrein.proofs.values import Kind, Stored, Term

Example = dict[str, Any]
MOST_ITEMS = 1000
MOST_EDITS = 300
CONTRACTS = ("input", "answer", "args", "plan")
"""The variables whose schema is the user's own."""
_FORMATS = {
    "date-time": "2026-01-01T00:00:00Z",
    "date": "2026-01-01",
    "time": "00:00:00Z",
    "duration": "P1D",
    "email": "a@example.com",
    "hostname": "example.com",
    "uri": "https://example.com/",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_EARLIEST, _LATEST = 1_700_000_000, 2_500_000_000
_SAMPLE = "example"


class Confirmed(NamedTuple):
    """What the real evaluator makes of an example."""

    case: Case
    observed: Observed
    ruling: Ruling
    needs: frozenset[str]

    @property
    def level(self) -> int:
        return RUNGS.index(self.ruling.rung)

    def __str__(self) -> str:
        people = sorted(self.needs - {A_REVIEW})
        return self.ruling.rung + (f" by {' and '.join(people)}" if people and self.level == REVIEW else "")

    @property
    def gist(self) -> object:
        return str(self), [(rule.id, bool(rule.error)) for rule in self.ruling.fired]


def confirm(subject: Subject, example: Example) -> Confirmed:
    """Raises InputError for an example that is not valid."""
    kernel = subject.project.kernel
    case = case_of_example(subject.project, example, subject.flow)
    if not subject.later:
        case = replace(case, target=subject.target, approvers=subject.approvers)
    counted = {meter.quota.id for meter in kernel.policy.plan(case.target).meters}
    known = {"quotas": counted, LOOKUPS: kernel.lookups}
    own = {key: {name: one for name, one in example.get(key, {}).items() if name in known[key]} for key in known}
    observed = imagine(kernel, case.target, case.values, example | own)
    ruling = kernel.policy.rule(case.target, case.values, at_least=case.at_least, observed=observed)
    reviewed = ruling.rung == "human_review" and not ruling.only_to_confirm
    needs = [*approvers(subject.flow.config, case, ruling), *[A_REVIEW] * reviewed]
    return Confirmed(case, observed, ruling, frozenset(needs))


def tidy_facts(proposal: Proposal, digits: int | None) -> Iterator[Term]:
    """What makes an example fit to be read. With `digits`, numbers have that many decimals and lists are short."""
    printable = z3.Star(z3.Range(" ", "~"))
    for node in proposal.universe.stored:
        yield z3.InRe(node.value.text, printable)
        yield node.size <= (MOST_ITEMS if digits is None else proposal.universe.longest)
        if digits is not None:
            yield z3.And(z3.IsInt(node.value.number * 10**digits), z3.Abs(node.value.number) <= 10**9)
    for value in (proposal.variables[NOW], *proposal.encoder.times):
        yield z3.And(z3.IsInt(seconds := SECONDS(value.text)), seconds >= _EARLIEST, seconds <= _LATEST)
    if digits is not None:
        yield from (z3.IsInt(used * 10**digits) for used in proposal.used.values())
    if "actor" in proposal.read:
        actor, name = proposal.variables["actor"], z3.Concat(z3.Range("a", "z"), z3.Star(z3.Range("!", "~")))
        groups = proposal.universe.items(proposal.universe.field(actor, "groups"))
        yield proposal.universe.every(groups, lambda group: z3.InRe(group.text, name))
        yield from (z3.InRe(proposal.universe.field(actor, key).text, name) for key in ("id", "tenant"))


class _Reader:
    """Reads JSON values off the solver's model."""

    def __init__(self, proposal: Proposal, model: z3.ModelRef) -> None:
        self._model, self._longest = model, proposal.universe.longest or 1
        self._times = {proposal.variables[NOW].node, *(value.node for value in proposal.encoder.times)}
        self._alike: dict[str, list[Stored]] = {}
        for node in proposal.universe.stored:
            self._alike.setdefault(str(self.of(node.term)), []).append(node)

    def of(self, term: Term) -> Term:
        return self._model.eval(term, model_completion=True)

    def number(self, term: Term) -> int | float:
        found = self.of(term)
        fraction = (found.approx(20) if z3.is_algebraic_value(found) else found).as_fraction()
        return int(fraction) if fraction.denominator == 1 else float(fraction)

    def text(self, term: Term) -> str:
        return re.sub(r"\\u\{(\w+)\}", lambda code: chr(int(code[1], 16)), self.of(term).as_string())

    def json(self, node: Stored, depth: int = 0) -> Any:
        value, alike = node.value, self._alike[str(self.of(node.term))] if depth < 8 else [node]
        match self.of(value.kind).as_long():
            case Kind.BOOLEAN:
                return z3.is_true(self.of(value.truth))
            case Kind.NUMBER:
                return self.number(value.number)
            case Kind.STRING if node in self._times:
                return datetime.fromtimestamp(self.number(SECONDS(value.text)), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            case Kind.STRING:
                return _FORMATS.get(node.format or "") or self.text(value.text)
            case Kind.ARRAY:
                size, known = (
                    self.of(node.size).as_long(),
                    {at: item for one in (*alike, node) for at, item in one.items.items()},
                )
                found = [
                    self.json(known[at][1], depth + 1) if at in known else _SAMPLE
                    for at in range(min(size, self._longest))
                ]
                return found + found[-1:] * (size - len(found))
            case Kind.OBJECT:
                # A field that only an equal value was asked about belongs to this one too.
                fields = {self.text(key): field for one in (*alike, node) for key, field in one.fields.values()}
                present = {key: one for key, one in fields.items() if not z3.is_true(self.of(one.value.failed))}
                return {key: self.json(field, depth + 1) for key, field in present.items()}
        return None


def example_of(proposal: Proposal, model: z3.ModelRef) -> Example:
    reader, subject = _Reader(proposal, model), proposal.subject
    wanted = [name for name in proposal.variables if name in CONTRACTS or name in proposal.read - {"tool"}]
    values = {name: reader.json(proposal.universe.node(proposal.variables[name])) for name in wanted}
    names = subject.target.names
    if subject.later:
        matched = [name for name, term in proposal.patterns.items() if z3.is_true(reader.of(term))]
        names = (re.sub(r"[*?]", "x", max(matched, key=len, default="x")),)
    example: Example = {"on": names[-1]}
    if subject.target.is_call:
        example = {
            "on": subject.flow.name,
            "tool": names[-1] if subject.later else subject.target.variables["tool"]["enum"][0],
        }
        values["args"] = values["args"] if isinstance(values["args"], dict) else {}
        if subject.flow is subject.project.guard and not isinstance(values["input"], dict):
            del values["input"]
    values.get("run", {}).pop("agent", None)
    if command := values.pop("command", None):
        values["args"]["command"] = _line_of(command)
    if (path := values.pop("path", None)) is not None:
        values["args"]["path"] = path or _SAMPLE
    elif needed := next((name for name in ("command", "path") if name in subject.target.variables), None):
        values["args"].setdefault(needed, _SAMPLE)
    values.pop("files", None)
    used = {id: reader.number(total) for id, total in proposal.used.items()}
    return example | values | ({"quotas": used} if used else {})


def _line_of(command: dict[str, Any]) -> str:
    """A guess at a line that has these fields. The solver fills those that no rule reads with anything."""
    program = command["program"] or command["name"] or "true"
    heads = [head.split() for head in (command["action"], *command["phrases"]) if re.fullmatch(r"\w+( \S+)+", head)]
    words = [word for key in ("options", "operands", "args") for word in command[key] if word]
    return shlex.join(dict.fromkeys([*max(heads, key=len, default=[program]), *words]))


def shrink(example: Example, gist: Callable[[Example], object]) -> Example:
    """Drops and simplifies whatever makes no difference to the `gist`."""
    wanted, left = gist(example), MOST_EDITS

    def simplify(owner: Any, key: Any, *, needed: bool) -> None:
        nonlocal left
        value, before = owner[key], owner.copy()
        plain: dict[type, list[Any]] = {
            str: [_SAMPLE, "x"],
            int: [0, 1],
            float: [0, 1, round(value) if type(value) is float else 0],
        }
        for simpler in [...] * (not needed) + plain.get(type(value), []):
            if simpler == value or (left := left - 1) < 0:
                return
            if simpler is ...:
                del owner[key]
            else:
                owner[key] = simpler
            with suppress(InputError):
                if gist(example) == wanted:
                    return
            owner.clear()
            owner.update(before) if isinstance(owner, dict) else owner.extend(before)
        if isinstance(value, dict | list):
            is_a_call = isinstance(value, dict) and value.keys() >= {"tool", "status", "args"}
            for inner in list(value) if isinstance(value, dict) else reversed(range(len(value))):
                simplify(value, inner, needed=is_a_call and inner != "result")

    for name in [name for name in example if name not in ("on", "tool")]:
        simplify(example, name, needed=name == "answer")
    return example
