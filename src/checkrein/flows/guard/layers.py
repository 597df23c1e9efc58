"""Lays a repository's own configuration over the user's policy. It can add to that policy, and never loosen it."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from checkrein.config import Config, Rule
from checkrein.config.project import extended, included_by
from checkrein.files.config import blame, read_config, read_toml
from checkrein.files.includes import with_includes
from checkrein.flows.guard.flow import CODING_TOOLS, GUARD
from checkrein.policy.scopes import overlap

PREFIX = "project-"
"""Before the name of a repository's rule or gate, where the user's policy has that name too."""


def read_theirs(file: Path, *, trusted: bool) -> tuple[Config, bool]:
    """The configuration, and whether it asks for gates that were left unread. Reading it runs nothing of its own."""
    if trusted:
        with blame(file):
            return with_includes(read_config(file)), False
    with blame(file):
        data = read_toml(file)
        guard = data["guard"] if isinstance(data.get("guard"), dict) else {}
        read: dict[str, Any] = {key: data[key] for key in ("include", "leave_out", "rules", "groups") if key in data}
        config = Config(
            root=file.parent, file=file, guard={k: guard[k] for k in ("protect", "tools") if k in guard}, **read
        )
        return with_includes(config, within=file.parent), bool(guard.get("verify"))


def with_rules(user: Config, theirs: Config, *, trusted: bool) -> Config:
    """Their allow entries and settings count for nothing, and who is in a group is for the user to say."""
    tools = list(dict.fromkeys([*user.guard.tools, *theirs.guard.tools]))
    taken = {entry.id for entry in (*user.rules, *user.allow)}
    rules = [
        rule.model_copy(update={"id": _unused(rule.id, taken), "on": on})
        for rule in theirs.rules
        if rule not in user.rules and (on := _on_the_guard(rule, tools))
    ]
    settings: dict[str, Any] = {
        "rules": [*user.rules, *rules],
        "groups": {group: [] for rule in rules for group in rule.approvers} | user.groups,
        "guard": user.guard.model_copy(update={"tools": tools}),
    }
    if trusted:
        settings |= {"secrets": theirs.secrets | user.secrets, "models": theirs.models | user.models}
    return extended(user, settings, included_by(user))


def gates_of(theirs: Config, user: Config) -> Config:
    """Their configuration, with its gates under names that the user's do not have."""
    names = {name: _unused(name, set(user.gates)) for name in theirs.gates}
    gates = {
        names[name]: gate.model_copy(update={"needs": [names[need] for need in gate.needs]})
        for name, gate in theirs.gates.items()
    }
    guard = theirs.guard.model_copy(update={"verify": [names[name] for name in theirs.guard.verify]})
    return theirs.model_copy(update={"gates": gates, "guard": guard})


def _on_the_guard(rule: Rule, tools: list[str]) -> list[str]:
    """A repository may have rules for flows of its own too."""
    names = (GUARD, *CODING_TOOLS)
    return [on for on in rule.on if any(fnmatchcase(n, on) for n in names) or any(overlap(on, t) for t in tools)]


def _unused(name: str, taken: set[str]) -> str:
    return _unused(PREFIX + name, taken) if name in taken else name
