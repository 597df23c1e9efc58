"""Defines an agent: its contracts, tools, gates and folder, and how a run of it starts."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, Protocol

from checkrein.config import AgentConfig, Config
from checkrein.core.contracts import Contract, require
from checkrein.core.errors import ConfigError, InputError, NotAllowed
from checkrein.core.events import Connected, Told, Undoing
from checkrein.core.schemas import check_path
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.files.referenced import named_files
from checkrein.flows.agent.cases import AgentCases
from checkrein.flows.agent.deferral import drop
from checkrein.flows.agent.events import AgentStarted
from checkrein.flows.agent.provenance import in_the_goal
from checkrein.flows.agent.requests import RequestRunner
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.agent.transcript import ANCESTORS, Transcript
from checkrein.gates import frozen, protect
from checkrein.gates.gate import Gates
from checkrein.gates.runner import with_needs
from checkrein.journal.database import WriteConflict
from checkrein.kernel.advance import advance, turn
from checkrein.kernel.budget import settle_lost
from checkrein.kernel.instructions import Instructions
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.starts import StartOptions, admit, admit_text, start
from checkrein.kernel.threads import call_blocking
from checkrein.sandbox import Area, Sandbox
from checkrein.tools import mcp
from checkrein.tools.toolbox import Specs, Toolbox
from checkrein.tools.toolset import StatefulToolset, ToolsetRun
from checkrein.tools.workspace import Permissions

ANY_OBJECT = Contract({"type": "object"})
_CAN_GO_ON = ("done", "unverified", "stuck", "limit", "failed", "refused", "expired")


class Registry(Protocol):
    """What an agent needs to know of the project's other agents and rules."""

    @property
    def flows(self) -> Mapping[str, "Agent"]: ...

    def check_rules(self, specs: Specs) -> None: ...


class Agent(AgentCases):
    """A configured agent, without the loop that advances its runs."""

    kind = "agent"
    speaker = ""
    instructions: Instructions

    def __init__(
        self,
        name: str,
        config: AgentConfig,
        where: str,
        project: Config,
        sources: Sources,
        gates: Gates,
        registry: Registry,
    ) -> None:
        self.name, self.config, self.gates, self.registry = name, config, gates, registry
        with blame(f"{where}.input"):
            given = None if config.input is None else sources.contract(config.input)
        with blame(f"{where}.answer"):
            self.answer = None if config.answer is None else sources.contract(config.answer)
        with blame(f"{where}.tools"):
            toolbox = Toolbox(config, project, sources)
        super().__init__(toolbox, given, project)
        self.instructions = Instructions(config, where, sources, given)
        if self.toolbox.has_workspace:
            with blame(f"{where}.verify"):
                frozen.fit_for_a_workspace(gates, config.verify)
        if config.id_field and self.input and (problem := check_path(self.input.schema, config.id_field)):
            raise ConfigError(f"{where}.id_field: {problem}")
        for path in config.sends or ():
            if self.input and (problem := check_path(self.input.schema, path)):
                raise ConfigError(f"{where}.sends: {problem}")
        self._resources: AgentResources | None = None

    async def run(self, kernel: Kernel, goal: str, given: object, options: StartOptions) -> tuple[Run, bool]:
        goal = admit_text(kernel, goal, "the goal")
        snapshot, untrusted = await self.snapshot(), self.config.untrusted_goal

        def check(value: Any) -> AgentStarted:
            checked = require(self.input or ANY_OBJECT, value, "the input")
            return AgentStarted(goal=goal, input=checked, untrusted=untrusted, protected=snapshot)

        entry = admit(kernel, {} if given is None else given, "the input")
        return await start(kernel, self, options, entry, check, id_field=self.config.id_field, goal=goal)

    async def follow_up(self, kernel: Kernel, run_id: str, message: str, options: StartOptions) -> Run:
        """Go on with a finished or interrupted run. The limits start again, but for those on money."""
        message, actor = admit_text(kernel, message, "the message"), options.actor
        while True:
            async with turn(kernel, run_id) as run:
                state = run.state
                if (actor.id, actor.tenant) != (state.actor.id, state.actor.tenant):
                    raise NotAllowed(f"the run acts for {state.actor.id}, so only they can send it a message")
                if state.is_chat:
                    raise InputError(f"run {run.id} is a conversation, so it takes its messages through chat")
                # This process has its lock, so no other is advancing it.
                interrupted = state.status == "running" and options.here and not (state.queued or kernel.temporal)
                if not (interrupted or state.status in _CAN_GO_ON) or state.pruned or state.lineage:
                    what = "pruned" if state.pruned else "another run's child" if state.lineage else state.status
                    raise InputError(f"run {run.id} is {what}, so it cannot be sent a message")
                if any(isinstance(event, Undoing) for event in state.events):
                    raise InputError(f"run {run.id} was partly undone, so it cannot be sent a message")
                left = [item for turn_ in Transcript.of(state).turns[-1:] for item in turn_.open]
                if not interrupted and any(state.proposal(item.key).intent for item in left):
                    raise InputError(f"run {run.id} has a call whose outcome is unknown; resume it first")
                if options.here:
                    run.claim()
                else:
                    run.queue()
                settle_lost(run)
                # A call that had begun takes its usual course first: it is repeated, or goes to a person.
                for item in (item for item in left if not state.proposal(item.key).intent):
                    drop(run, item, "The run had ended.")
                run.record(Told(about="message", by=actor, text=message, attachments=options.attachments))
                if not options.here:
                    with suppress(WriteConflict):
                        await run.commit()
                        return run
                    continue
                await advance(run, self, options.deps)
                if run.claimed:
                    return run

    @property
    def local(self) -> bool:
        agents, seen = [self], {self.name}
        for agent in agents:
            below = {tool.agent for tool in agent.toolbox.own.values() if tool.agent} - seen
            agents += [self.registry.flows[name] for name in below]
            seen |= below
        return any(agent.toolbox.toolsets for agent in agents)

    def approvers_of(self, name: str) -> Sequence[str]:
        return agent.config.approvers if (agent := self.registry.flows.get(name)) else ()

    async def snapshot(self) -> dict[str, Any] | None:
        """The state of the protected files, for a run's start."""
        if not self.config.verify:
            return None
        take = partial(protect.snapshot, self.gates, self.protecting_gates(), self.area().root)
        try:
            return await call_blocking(take)
        except OSError as error:
            raise ConfigError(f"the protected files cannot be read: {error}") from None

    def protecting_gates(self) -> list[str]:
        """The gates whose `protect` holds for it."""
        return with_needs(self.gates, self.config.verify)

    def area(self) -> Area:
        """The folder that it works in, and that its gates check."""
        return Area(root := self.project.root.resolve(), root)

    def sandbox(self, kernel: Kernel, area: Area) -> Sandbox:
        return Sandbox(self.project, kernel.private, area, named_files(self.project, self.toolbox.sources))

    def permissions(self, run: Run) -> Permissions:
        """What its workspace tools may write and run."""
        sandbox = self.sandbox(run.kernel, self.area())
        may_add = partial(protect.may_be_added, run.state.started.view(AgentStarted).protected)
        protected = [self.gates[name].config.protect for name in self.protecting_gates()]
        return Permissions(
            sandbox, protected, getattr(self.config, "writes", None), getattr(self.config, "commands", None), may_add
        )

    def gate_sandbox(self, run: Run) -> Sandbox | None:
        """Its gates need one wherever it or an agent above it can have written what they would run."""
        above = [self.registry.flows[name] for _, name in run.state.lineage if name in self.registry.flows]
        writes = self.above or any(one.toolbox.has_workspace for one in (self, *above))
        return self.sandbox(run.kernel, self.area()) if writes else None

    @asynccontextmanager
    async def handed_in(self, run: Run) -> AsyncIterator[str | None]:
        """Around the gates. It gives the reason why the work is not ready for them, if there is one."""
        yield None

    async def diff(self) -> str | None:
        """What was handed in, where the harness keeps track of that."""
        return None

    @asynccontextmanager
    async def open_resources(self, run: Run) -> AsyncIterator[AgentResources]:
        """Open the stateful toolsets and the servers. An approver's process does not, and goes by the record."""
        if not (self.toolbox.servers or self.toolbox.toolsets):
            self._resources = self._resources or AgentResources(
                run.kernel, self.config, self.answer, self.toolbox.own, {}
            )
            yield self._resources
            return
        async with AsyncExitStack() as stack:
            project, transcript, connections = run.kernel.config, Transcript.of(run.state), {}
            toolsets: dict[str, StatefulToolset] = {}
            permissions = partial(self.permissions, run)
            requests = {name: RequestRunner(run, self, name) for name in self.toolbox.requests}
            in_goal = partial(_in_the_goal, run)
            for name, open_toolset in self.toolbox.toolsets.items() if run.live else ():
                given = ToolsetRun(run, transcript.places.get(name), permissions, requests.get(name), in_goal)
                toolsets[name] = await open_toolset(given)
                stack.push_async_callback(toolsets[name].close)
            for name in self.toolbox.servers if run.live else ():
                connecting = mcp.connect(name, project.mcp[name], project.root, run.kernel.secrets)
                connections[name] = await stack.enter_async_context(connecting)
            specs = run.kernel.secrets.scrub({name: found.specs for name, found in connections.items()})
            if connections:
                self.registry.check_rules(specs)
            if changed := {name: found for name, found in specs.items() if transcript.servers.get(name) != found}:
                run.record(Connected(servers=sorted(changed), listings=changed))
            served = self.toolbox.served(transcript.follow().servers, connections)
            tools, advice = self.toolbox.own | served, "".join(one.instructions for one in connections.values())
            yield AgentResources(run.kernel, self.config, self.answer, tools, toolsets, requests, advice)


def _in_the_goal(run: Run, text: str) -> bool:
    return any(in_the_goal(text, one) for one in (*run.state.derived.get(ANCESTORS, ()), Transcript.of(run.state)))
