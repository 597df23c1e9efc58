"""Outlines an agent for its manifest: what it sends, may do and must pass. No server is contacted."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from checkrein.config import AgentConfig, Config, JudgeGateConfig, ToolConfig, name_of
from checkrein.config.project import named_in_on
from checkrein.core.clock import format_duration
from checkrein.core.contracts import Contract
from checkrein.core.ladder import RUNGS, Rung
from checkrein.flows.agent.agent import Agent
from checkrein.flows.manifest import ActionOutline, FlowOutline, unplaced
from checkrein.gates.gate import Gates
from checkrein.gates.runner import with_needs
from checkrein.kernel.functions import Function
from checkrein.manifest import schema
from checkrein.policy import Target
from checkrein.policy.scopes import overlap
from checkrein.tools.tool import TIMEOUT, Tool
from checkrein.tools.toolbox import Toolbox
from checkrein.tools.workspace import WORKSPACE


def outline_of(agent: Agent) -> FlowOutline:
    config, box = agent.config, agent.toolbox
    family = list(_family((agent.name,), box))
    gates = gate_uses(agent.gates, with_needs(agent.gates, config.verify))
    part = schema.AgentManifest(
        sends=["goal", "input", "messages", "tool_results", *(["findings"] if gates else [])],
        untrusted_goal=config.untrusted_goal,
        **equipment([tools for _, tools in family]),
        children=sorted({path[-1] for path, _ in family[1:]}),
        answer="verified" if any(gate.blocking for gate in gates) else "unchecked",
        gates=gates,
        other_models=[],
    )
    # What this agent hands on reaches its children's models, and their judges'.
    configs = [box.config.agents[path[-1]] for path, _ in family]
    judges = [agent.gates[name].config for one in configs for name in with_needs(agent.gates, one.verify)]
    models = {one.model for one in (*configs[1:], *judges) if isinstance(one, AgentConfig | JudgeGateConfig)}
    steps = sorted((step for path, tools in family for step in steps_of(path, tools)), key=lambda step: step.name)
    given, answer = agent.input or Contract({}), agent.answer or Contract({"type": "string"})
    return FlowOutline(
        "agents",
        given,
        answer,
        steps,
        sends=config.sends,
        once_per=config.id_field,
        agent=part,
        other_models=sorted(models),
        sandboxed=box.has_workspace,
        gate_kinds=[gate.kind for gate in judges],
    )


def equipment(boxes: list[Toolbox]) -> dict[str, Any]:
    """The first one's tools and servers, and the browser of any."""
    box = boxes[0]
    return {
        "tools": [_tool(box.config, tool) for _, tool in sorted(box.own.items())],
        "servers": [_server(box.config, name, wanted) for name, wanted in sorted(box.servers.items())],
        "browser": _browser(boxes),
    }


def gate_uses(gates: Gates, names: Iterable[str]) -> list[schema.GateUse]:
    return [
        schema.GateUse(
            name=name,
            kind=gate.kind,
            blocking=gate.blocking,
            counts_in=gate.counts_in,
            protects=gate.protect,
            allows_new=gate.allow_new,
            model=gate.model if isinstance(gate, JudgeGateConfig) else None,
        )
        for name, gate in ((name, gates[name].config) for name in sorted(names))
    ]


def _family(path: tuple[str, ...], box: Toolbox) -> Iterator[tuple[tuple[str, ...], Toolbox]]:
    """This agent and each below it. An allow entry on any agent of a path holds for the calls at its end."""
    yield path, box
    for child in sorted(tool.agent for tool in box.own.values() if tool.agent and tool.agent not in path):
        yield from _family((*path, child), Toolbox(box.config.agents[child], box.config, box.sources))


def steps_of(path: tuple[str, ...], box: Toolbox) -> Iterator[ActionOutline]:
    for tool in box.own.values():
        undo = _undo(tool)
        yield ActionOutline(
            Target((*path, *tool.names), {}, tool.start, confirm=tool.options.confirm),
            schema.FunctionManifest(name=tool.source, repeatable=tool.repeatable),
            None if undo is None else schema.FunctionManifest(name=undo, repeatable=tool.undo_is_repeatable),
            model_can_reject=tool.toolset == WORKSPACE,
            changes=not (tool.options.read_only or tool.agent),
            toolset=tool.toolset,
        )
    for name, tool in box.requests.items():
        # The calls that set requests off answer for the changes, and have entries of their own.
        runs = schema.FunctionManifest(name=tool.source, repeatable=False)
        yield ActionOutline(Target((*path, tool.name), {}, tool.start, exact=True), runs, changes=False, toolset=name)
    for server, wanted in box.servers.items():
        yield from (_served(box, path, server, f"{server}.{name}") for name in sorted(set(wanted)))


def _browser(family: list[Toolbox]) -> schema.BrowserManifest | None:
    browsing = [box for box in family if "browser" in box.toolsets]
    if not browsing or (config := browsing[0].config.browser) is None:
        return None
    logins = [
        schema.SignIn(
            origin=login.origin,
            secrets=sorted(set(login.secrets)),
            one_time_code=any(step.totp for step in (login, *login.steps)),
            handler=None if login.handler is None else str(name_of(login.handler)),
            attempts=login.attempts,
        )
        for login in config.logins
    ]
    return schema.BrowserManifest(
        origins=sorted(set(config.origins)),
        logins=logins,
        folder=config.folder and unplaced(config.folder),
        screenshots=any(tool.names == ("browser", "screenshot") for box in browsing for tool in box.own.values()),
    )


def _undo(tool: Tool) -> str | None:
    return None if tool.options.undo is None else str(name_of(tool.options.undo))


def _tool(config: Config, tool: Tool) -> schema.ToolUse:
    timeout = tool.options.timeout or TIMEOUT
    if tool.names == (WORKSPACE, "shell"):
        timeout = min(timeout, config.sandbox.time)
    return schema.ToolUse(
        name=tool.name,
        source=tool.source,
        floor=tool.start,
        read_only=tool.options.read_only,
        untrusted=tool.options.untrusted,
        idempotent=tool.options.idempotent,
        undo=_undo(tool),
        timeout=None if tool.agent else format_duration(timeout),
    )


def _tables(config: Config, *globs: str) -> dict[str, ToolConfig]:
    return {key: table for key, table in config.tools.items() if any(overlap(key, glob) for glob in globs)}


def _server(config: Config, name: str, wanted: list[str]) -> schema.ServerManifest:
    server, tables = config.mcp[name], _tables(config, *(f"{name}.{tool}" for tool in wanted))
    return schema.ServerManifest(
        name=name,
        program=Path(server.command[0]).name if server.command else None,
        host=urlsplit(server.url).hostname if server.url else None,
        tools=sorted(set(wanted)),
        trust_hints=server.trust_hints,
        tables=[
            schema.Table(on=key, sets=table.model_dump(mode="json", exclude_unset=True))
            for key, table in tables.items()
        ],
    )


def _served(box: Toolbox, path: tuple[str, ...], server: str, glob: str) -> ActionOutline:
    """The most that any tool under this name may do, whatever the server turns out to list."""
    config = box.config
    tables = _tables(config, glob)
    if not set(glob) & set("*?["):
        tables = {glob: box.options(glob, ToolConfig())}
    # Only a key with no wildcard but a star is known to cover all that the glob does.
    whole = [table for key, table in tables.items() if fnmatchcase(glob, key) and not set(key) & set("?[")]
    said = {key: table for key, table in tables.items() if "read_only" in table.model_fields_set}
    writers = not all(table.read_only for table in said.values())
    floored = any(table.floor for table in whole) and all(
        table.floor for table in tables.values() if "floor" in table.model_fields_set
    )
    hinted = config.mcp[server].trust_hints and not any("read_only" in table.model_fields_set for table in whole)
    reads_only = any(table.read_only for table in whole) and not writers
    floors: set[Rung] = {table.floor for table in tables.values() if table.floor}
    if not floored:
        floors |= {"auto_approve"} if hinted or any(table.read_only for table in said.values()) else set()
        floors |= set() if reads_only else {"human_review"}
    settings = [
        f'the floor of tools."{key}", which is auto_approve; set floor = "human_review"'
        for key, table in tables.items()
        if table.floor == "auto_approve" and (writers or not table.read_only)
    ]
    if hinted and not floored:
        settings.append(f"mcp.{server}.trust_hints, by which the server can call any tool read-only; set it to false")
    # The policy matches names, so each `on` that could match a tool of the server counts as one of its names.
    reaching = [on for on in named_in_on(config) if overlap(on, glob)]
    confirmed = any(table.confirm for table in whole) and all(
        table.confirm for table in tables.values() if "confirm" in table.model_fields_set
    )
    undo = next((table.undo for table in whole if table.undo), None)
    return ActionOutline(
        Target((*path, glob, *reaching), {}, min(floors, key=RUNGS.index), confirm=confirmed),
        schema.FunctionManifest(
            name=f"mcp:{server}",
            repeatable=config.mcp[server].trust_hints or any(t.read_only or t.idempotent for t in tables.values()),
        ),
        None if undo is None else schema.FunctionManifest(name=str(name_of(undo)), repeatable=_repeats(box, undo)),
        model_can_reject="reject" in floors,
        changes=not reads_only,
        label=".".join((*path, glob)),
        unattended_by=settings,
    )


def _repeats(box: Toolbox, undo: Any) -> bool:
    return Function(box.sources.function(undo)).options.idempotent
