"""What `on` covers, and the variables that a condition has there."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import partial

from checkrein.core.errors import hint
from checkrein.policy.call_list import RESULT
from checkrein.policy.cel import NOW, Condition
from checkrein.policy.reasons import LOOKUPS
from checkrein.policy.ruling import LookupType, Target
from checkrein.policy.static_types import ANYTHING, OF_KIND, Shape
from checkrein.policy.syntax import Mistake
from checkrein.policy.type_check import check, check_one_target

_WILDCARD = re.compile(r"[*?]|\[.+?\]")
_OF_ANY_TOOL = dict.fromkeys(("tool", "args", "input", "run", "actor"), ANYTHING)


class Scopes:
    """What the variables may be, for each `on`."""

    def __init__(self, targets: Sequence[Target], later: Sequence[str], lookups: Sequence[LookupType]) -> None:
        self._lookups = [(lookup, Shape.of(lookup.schema)) for lookup in lookups]
        self._variables = {target: self.of(target) for target in targets}
        self._names = {name for target in targets for name in target.names}
        self._later = later
        self._found: dict[tuple[str, ...], tuple[dict[str, Shape], list[Target]]] = {}

    def of(self, target: Target) -> dict[str, Shape]:
        lookups = {lookup.name: shape for lookup, shape in self._lookups if covers(lookup.on, target)}
        return _of_the_world(lookups) | {name: Shape.of(schema) for name, schema in target.variables.items()}

    def check(self, on: list[str], condition: Condition) -> None:
        if tuple(on) not in self._found:
            self._found[tuple(on)] = self._find(on)
        variables, named = self._found[tuple(on)]
        known = variables[LOOKUPS].names
        for name in (path[1] for path in condition.paths if path[0] == LOOKUPS and path[1:] and path[1] not in known):
            every = [lookup.name for lookup, _ in self._lookups]
            advice = f"add {' and '.join(on)} to its `on`" if name in every else hint(name, every)
            raise Mistake(f'reads the look-up "{name}", which is not on the same flows or tools; {advice}')
        check(condition, variables, partial(self._call, with_result=condition.reads_results))
        for target in named:
            check_one_target(condition, self._variables[target], ".".join(target.names))

    def _call(self, tool: str, *, with_result: bool) -> dict[str, Shape]:
        """Nothing is said of a tool that may yet turn up with another contract."""
        targets = [target for target in self._variables if target.is_call and target.names[-1] == tool]
        if not targets or any(overlap(tool, glob) for glob in self._later):
            return {}
        results = [OF_KIND["null"], *(Shape.of(target.returns()) for target in targets)] if with_result else [ANYTHING]
        return {
            "args": Shape.either(self._variables[target]["args"] for target in targets),
            RESULT: Shape.either(results),
        }

    def covered(self, on: Sequence[str]) -> tuple[list[Target], list[str]]:
        """The known targets, and the entries that may match later ones. Raises a Mistake for one that matches none."""
        pending = [entry for entry in on if any(overlap(entry, glob) for glob in self._later)]
        for entry in on:
            if entry not in pending and not any(_matches(entry, name) for name in self._names):
                raise Mistake(f'is on "{entry}", which matches no flow or tool; {hint(entry, self._names)}')
        return [target for target in self._variables if covers(on, target)], pending

    def _find(self, on: list[str]) -> tuple[dict[str, Shape], list[Target]]:
        """The variables of all the targets taken together and, of several, those that `on` names exactly."""
        covered, pending = self.covered(on)
        scopes = [self._variables[target] for target in covered]
        if pending:
            # A tool that is not known yet may belong to any flow that a look-up is on.
            scopes.append(_OF_ANY_TOOL | _of_the_world({lookup.name: shape for lookup, shape in self._lookups}))
        names = {name for scope in scopes for name in scope}
        together = {name: Shape.either(scope[name] for scope in scopes if name in scope) for name in names}
        named = [target for target in covered if not set(on).isdisjoint(target.names)]
        return together, named if len(scopes) > 1 else []


def _of_the_world(lookups: dict[str, Shape]) -> dict[str, Shape]:
    return {NOW: OF_KIND["string"], LOOKUPS: Shape.object_of(lookups)}


def covers(on: Iterable[str], target: Target) -> bool:
    if target.exact:
        return target.names[-1] in on
    return any(_matches(entry, name) for entry in on for name in target.names)


def _matches(entry: str, name: str) -> bool:
    return entry == name or fnmatchcase(name, entry)


def overlap(one: str, other: str) -> bool:
    """Whether some name could match both globs, judged by their fixed ends."""
    first, second = _WILDCARD.split(one), _WILDCARD.split(other)
    if len(first) == 1 or len(second) == 1:
        return fnmatchcase(one, other) or fnmatchcase(other, one)
    starts_alike = first[0].startswith(second[0]) or second[0].startswith(first[0])
    return starts_alike and (first[-1].endswith(second[-1]) or second[-1].endswith(first[-1]))
