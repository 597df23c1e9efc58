"""Finds plugins by name: gate kinds, toolsets, rule functions, rule packs and hook hosts, built in or installed.

A package offers one as an entry point. Nothing is imported until it is asked for, and this module needs only the
standard library, so a hook can still deny when nothing else loads.
"""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from pathlib import Path
from typing import Any, TypeVar, get_args

from checkrein.core.errors import ConfigError, format_error, hint

T = TypeVar("T")


class PluginError(ConfigError):
    """A plugin is missing, ambiguous or broken."""


@dataclass(frozen=True)
class Plugin:
    """A named object that a package, or Checkrein itself, offers. It is imported on `load`."""

    kind: str
    """Such as `gate kind`."""
    name: str
    reference: str
    """As `module:attribute`."""
    package: str | None = None
    """None for one that is built in."""
    version: str | None = None

    def __str__(self) -> str:
        return f'the {self.kind} "{self.name}"' + (f" of {self.package} {self.version}" if self.package else "")

    def error(self, problem: str) -> PluginError:
        return PluginError(f"{self} {problem}" + (f"; repair or uninstall {self.package}" if self.package else ""))

    def load(self) -> Any:
        """Raises PluginError."""
        try:
            return EntryPoint(self.name, self.reference, self.kind).load()
        except (Exception, SystemExit) as error:
            raise self.error(f"could not be imported: {format_error(error)}") from error

    def load_class(self, base: type[T]) -> type[T]:
        """Raises PluginError unless it is a complete subclass of `base`."""
        if not (isinstance(found := self.load(), type) and issubclass(found, base)):
            raise self.error(f"is not a subclass of checkrein.plugins.{base.__name__}")
        if missing := getattr(found, "__abstractmethods__", None):
            raise self.error(f"does not define {', '.join(sorted(missing))}")
        return found

    def files(self) -> set[Path]:
        """The source of an installed plugin: the module that it is named in, and the one that defines it."""
        if not self.package:
            return set()
        modules = inspect.getmodule(self.load()), import_module(self.reference.partition(":")[0].strip())
        return {Path(file) for module in modules if (file := getattr(module, "__file__", None))}


@dataclass(frozen=True)
class PluginGroup:
    """One way to extend Checkrein: an entry point group, and the built-in members of it.

    An installed plugin wins over a built-in one, so that a name which a later release adds breaks no package.
    """

    entry_point: str
    kind: str
    built_in: Mapping[str, str]
    """For each name, its `module:attribute`."""
    reserved: frozenset[str] = frozenset()
    """Names that no package may take."""

    def names(self) -> list[str]:
        return sorted({*self.built_in, *self.installed_names()})

    def installed_names(self) -> list[str]:
        return sorted({entry.name for entry in _installed(self.entry_point)})

    def installed(self, name: str) -> Plugin | None:
        """The one that a package offers under this name. Raises PluginError if several do."""
        found = [
            Plugin(self.kind, name, entry.value, entry.dist.name, entry.dist.version)
            for entry in _installed(self.entry_point)
            if entry.name == name and entry.dist
        ]
        if len(found) > 1:
            packages = " and ".join(sorted(str(plugin.package) for plugin in found))
            raise PluginError(f'the {self.kind} "{name}" is offered by {packages}; uninstall all but one')
        if found and name in self.reserved:
            raise found[0].error("has a name that is reserved")
        return found[0] if found else None

    def find(self, name: str) -> Plugin | None:
        reference = self.built_in.get(name)
        return self.installed(name) or (Plugin(self.kind, name, reference) if reference else None)

    def get(self, name: str) -> Plugin:
        """Raises PluginError where there is none."""
        if (plugin := self.find(name)) is None:
            raise PluginError(f'there is no {self.kind} "{name}"; {hint(name, self.names())}')
        return plugin


def _installed(group: str) -> EntryPoints:
    return _by_group(tuple(sys.path)).get(group, EntryPoints(()))


@cache
def _by_group(_path: tuple[str, ...]) -> dict[str, EntryPoints]:
    """Each package's metadata is read once for each import path."""
    try:
        found = entry_points()
    except Exception as error:
        raise PluginError(f"the entry points of the installed packages cannot be read: {error}") from error
    return {group: found.select(group=group) for group in found.groups if group.startswith("checkrein.")}


def type_argument(cls: type, bound: type[T]) -> type[T] | None:
    """The `Settings` of `class Mine(Base[Settings])`, if it is a subclass of `bound`."""
    bases = (base for ancestor in cls.__mro__ for base in vars(ancestor).get("__orig_bases__", ()))
    arguments = (argument for base in bases for argument in get_args(base))
    return next((found for found in arguments if isinstance(found, type) and issubclass(found, bound)), None)


GATES = PluginGroup(
    "checkrein.gates",
    "gate kind",
    {
        "command": "checkrein.gates.command:CommandGate",
        "contract": "checkrein.gates.contract:ContractGate",
        "human": "checkrein.gates.human:HumanGate",
        "judge": "checkrein.gates.judge:JudgeGate",
        "lighthouse": "checkrein.gates.lighthouse:LighthouseGate",
        "python": "checkrein.gates.python:PythonGate",
        "quotes": "checkrein.gates.quotes:QuotesGate",
        "site": "checkrein.gates.site:SiteGate",
    },
)
TOOLSETS = PluginGroup(
    "checkrein.toolsets",
    "toolset",
    {
        "browser": "checkrein.tools.browser:BrowserToolset",
        "workspace": "checkrein.tools.workspace:Workspace",
        "ask_person": "checkrein.tools.ask_person:AskPerson",
    },
    # A manifest says that these two keep to the allowed origins and to the sandbox.
    reserved=frozenset({"browser", "workspace"}),
)
RULE_FUNCTIONS = PluginGroup(
    "checkrein.rule_functions",
    "rule function",
    {"sum": "checkrein.policy.functions:total", "unique": "checkrein.policy.functions:unique"},
)
HOSTS = PluginGroup(
    "checkrein.hosts",
    "host",
    {
        "claude": "checkrein.hosts.adapters.claude:Claude",
        "codex": "checkrein.hosts.adapters.codex:Codex",
        "cursor": "checkrein.hosts.adapters.cursor:Cursor",
        "gemini": "checkrein.hosts.adapters.gemini:Gemini",
    },
)
RULE_PACKS = PluginGroup(
    "checkrein.rule_packs",
    "rule pack",
    {
        name: f"checkrein.policy.packs:{name}"
        for name in ("cloud", "containers", "databases", "deploy", "files", "git", "secrets")
    },
)
GROUPS = (GATES, TOOLSETS, RULE_FUNCTIONS, RULE_PACKS, HOSTS)
