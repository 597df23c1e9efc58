"""A server's tools as the guard knows them: which can be called, and what the model may read of each."""

from collections.abc import Callable
from typing import Any

from checkrein.core.errors import ConfigError
from checkrein.flows.guard.caller import target_of
from checkrein.flows.guard.session import GuardSession
from checkrein.flows.project import Project
from checkrein.hosts.mcp.pins import Listed, Pins
from checkrein.tools.mcp import spec_of
from checkrein.tools.tool import Tool
from checkrein.tools.toolbox import Toolbox


class Catalog:
    """A server's latest list of tools, checked against the pins and the rules."""

    def __init__(self, project: Project, session: GuardSession, server: str, note: Callable[[str], None]) -> None:
        self._project, self._server, self._note = project, server, note
        self._toolbox = Toolbox(None, project.kernel.config, project.guard.sources)
        self.pins = Pins(session, server)
        self.stale = True
        """Whether the server must be asked for its tools before the next call."""
        self.listed: dict[str, Listed] = {}
        self.tools: dict[str, Tool] = {}
        self.changed: set[str] = set()

    async def learn(self, entries: list[Any]) -> None:
        """Take in the whole list. Raises ConfigError for a rule or a table that does not fit it."""
        listed = {tool["name"]: tool for tool in _well_formed(entries)}
        await self.pins.add_new(listed.values())
        changed = {name for name, tool in listed.items() if self.pins.differs(tool) and await self._held(tool)}
        specs, tools = [], {}
        for name, tool in listed.items():
            try:
                tools[name] = self._toolbox.of_server(self._server, spec := spec_of(tool), None)
                specs.append(spec)
            except ConfigError as error:
                self._note(f"{error}; calls of it are refused")
        try:
            targets = [target_of(self._project.guard, tool) for tool in tools.values()]
            self._project.agents.check_rules({self._server: specs}, targets)
        except ConfigError as error:
            self._note(str(error))
            if changed:
                # The complaint could quote a schema that nobody has accepted.
                raise ConfigError("the rules do not fit the server's changed tools; see checkrein approvals") from None
            raise
        self.listed, self.tools, self.changed = listed, tools, changed

    async def shown(self, entries: Any) -> list[Listed]:
        """A page of the list for the client, where a tool that has changed reads as it did before."""
        await self.pins.add_new(page := _well_formed(entries))
        for tool in page:
            self.stale |= tool["name"] not in self.listed or (
                self.pins.differs(tool) != self.pins.differs(self.listed[tool["name"]])
            )
        return [self.pins.tools[tool["name"]] if self.pins.differs(tool) else tool for tool in page]

    async def _held(self, tool: Listed) -> bool:
        if (hold := await self.pins.review(tool)) and hold.approval:
            self._note(f"{hold.reason} To see the change: checkrein approvals. It is {hold.approval}.")
        return hold is not None


def _well_formed(entries: Any) -> list[Listed]:
    return [
        tool
        for tool in (entries if isinstance(entries, list) else ())
        if isinstance(tool, dict) and isinstance(tool.get("name"), str) and isinstance(tool.get("inputSchema"), dict)
    ]
