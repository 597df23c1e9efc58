"""Turns an agent's calls into cases: what the policy and an approver see of each."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from checkrein.config import AgentConfig, Config
from checkrein.core.contracts import Contract, require
from checkrein.core.errors import ConfigError, InputError, hint
from checkrein.core.state import State
from checkrein.flows.agent.facts import sent_by
from checkrein.flows.agent.provenance import trusted_args
from checkrein.flows.agent.transcript import ANCESTORS, REQUEST, ProposedCall, Transcript
from checkrein.flows.authorisation import Concern, call_variables
from checkrein.flows.manifest import ConfiguredFlow
from checkrein.kernel.cases import Case, as_asked
from checkrein.kernel.flow import Editable
from checkrein.kernel.run import Run
from checkrein.policy import Target
from checkrein.policy.call_list import CallView
from checkrein.tools.tool import Tool
from checkrein.tools.toolbox import Toolbox

"""The key in `State.derived` for the transcripts of the runs above, from the top down."""


class AgentCases(ConfiguredFlow):
    """The part of an agent that describes its calls to the policy. It needs no open toolset or server."""

    config: AgentConfig
    above: tuple[str, ...] = ()
    """The flows that it always works under."""

    def __init__(self, toolbox: Toolbox, input: Contract | None, project: Config) -> None:
        self.toolbox, self.input, self.project = toolbox, input, project
        self._needs_provenance = any("trusted_args" in entry.when for entry in (*project.rules, *project.allow))
        self._targets: dict[tuple[object, ...], Target] = {}
        self.targets = [self.target(tool, self.above) for tool in toolbox.ruled.values()]

    @abstractmethod
    def approvers_of(self, name: str) -> Sequence[str]:
        """The approver groups of the agent with this name. They hold for its children's calls too."""

    def tool(self, transcript: Transcript, name: str) -> Tool | None:
        if name in self.toolbox.own:
            return self.toolbox.own[name]
        known = transcript.state.derived.get(Toolbox)
        if known is None or known[0] is not transcript.servers:
            known = transcript.state.derived[Toolbox] = transcript.servers, self.toolbox.served(transcript.servers, {})
        return known[1].get(name)

    def target(self, tool: Tool, above: tuple[str, ...] = ()) -> Target:
        """The rules on an agent hold for its children's calls too, so their names are part of it."""
        key = (*above, tool.name, tool.start, tool.options.confirm, tool.contract.text)
        if key not in self._targets:
            given = self.input.schema if self.input and not above else {}
            known = None if self.toolbox.servers else list(self.toolbox.own)
            trusted = {"type": "object", "properties": {name: {"type": "boolean"} for name in tool.contract.fields}}
            variables = call_variables(tool.name, tool.contract.schema, given, tools=known, trusted_args=trusted)
            variables |= tool.variables
            names = (*above, self.name, *tool.names)
            self._targets[key] = Target(
                names,
                variables,
                tool.start,
                tool.each,
                tool.options.confirm,
                tool.split,
                sends=sent_by(self.project, (*above, self.name)),
                returns=tool.returns,
                exact=tool.exact,
            )
        return self._targets[key]

    def case_for(
        self, transcript: Transcript, item: ProposedCall, tool: Tool, args: dict[str, Any], seen: dict[str, Any] | None
    ) -> Case:
        lineage = [*_ancestors(transcript.state), transcript]
        calls = CallView(*(one.calls for one in lineage), without=[item.entry] if item.entry else ())
        run = {"agent": self.name, "calls": calls, "untrusted": transcript.untrusted}
        if self._needs_provenance:
            run["trusted_args"] = trusted_args(args, lineage)
        started, above = transcript.state.started, tuple(one.state.name for one in lineage[:-1])
        actor = transcript.state.actor.for_rules()
        values = {"tool": tool.name, "args": args, "input": started.input, "run": run, "actor": actor}
        if tool.shows:
            values |= tool.shows(args, seen or {})
        concern = Concern(*(seen or {}).get("concern") or ())
        if not tool.repeatable and _repeats_unknown_outcome(lineage, item, tool, args, seen):
            concern = concern.as_a_repeat()
        others = (other for other in (seen or {}).get("also", ()) if other["tool"] in self.toolbox.own)
        return Case(
            item.key,
            tool.name,
            self.target(tool, above),
            values,
            "args",
            at_least=concern.rung,
            why=concern.why,
            repeatable=tool.repeatable,
            approvers=[group for name in above for group in self.approvers_of(name)],
            also=[
                self.case_for(transcript, item, self.toolbox.own[other["tool"]], other["args"], other["seen"])
                for other in others
            ],
        )

    def case(self, state: State, key: str) -> Case:
        if not key[0].isdigit() and not key.startswith(REQUEST):
            return as_asked(state, key)
        proposal, closed = state.proposal(key), key in state.returned or state.proposal(key).result
        # For a call that is over, the run is seen as it stood when the call was last ruled on.
        transcript = Transcript.of(state, proposal.rulings[-1].seq if closed else None)
        if request := transcript.requests.get(key):
            return self.request_case(transcript, request)
        item = transcript.items[key]
        if (tool := self.tool(transcript, item.call.tool)) is None or item.entry is None:
            raise ConfigError(f"{item.call.tool} is no longer among the tools of {self.name}; resume the run")
        return self.case_for(transcript, item, tool, proposal.edit.get("args", item.proposed), item.seen)

    def request_case(self, transcript: Transcript, request: ProposedCall) -> Case:
        if (tool := self.toolbox.ruled.get(request.call.tool)) is None:
            raise ConfigError(f"no rule is on {request.call.tool} any more; resume the run")
        return self.case_for(transcript, request, tool, request.proposed, request.seen)

    def edited(self, state: State, case: Case, edit: Any) -> Case:
        transcript = Transcript.of(state)
        tool = self.tool(transcript, case.tool)
        assert tool is not None
        return self.case_for(transcript, transcript.items[case.key], tool, edit, transcript.items[case.key].seen)

    def editable(self, state: State, key: str) -> Editable | None:
        transcript = Transcript.of(state)
        if key not in transcript.items or (tool := self.tool(transcript, transcript.items[key].call.tool)) is None:
            return None
        return Editable(
            tool.contract, "the edit", {name: transcript.items[key].proposed.get(name) for name in tool.fixed}
        )

    def example(self, on: str, values: dict[str, Any]) -> Case:
        name = values.get("tool", on)
        if (tool := self.toolbox.ruled.get(name)) is None:
            raise InputError(f"a case for {self.name} names one of its tools in tool; {hint(name, self.toolbox.own)}")
        args, run = require(tool.contract, values.get("args", {}), "args"), values.get("run", {})
        given = require(self.input, values.get("input"), "input") if self.input else values.get("input", {})
        run = {"agent": self.name, "calls": [], "untrusted": False} | run
        run["trusted_args"] = dict.fromkeys(args, False) | run.get("trusted_args", {})
        made = {"tool": name, "args": args, "input": given, "run": run, "actor": values["actor"]}
        if tool.shows:
            made |= tool.shows(args, {name: values[name] for name in tool.variables if name in values})
        return Case("example", name, self.target(tool, self.above), made, "args")


async def load_ancestors(run: Run) -> None:
    """Rules on a child's calls see those of the runs above it. Only those that this process does not hold are read."""
    if run.state.lineage and ANCESTORS not in run.state.derived:
        states, above = list[State](), run
        for run_id, _ in reversed(run.state.lineage):
            above = above.parent or await Run.load(run.kernel, run_id)
            states.insert(0, above.state)
        if not any(state.pruned for state in states):
            run.state.derived[ANCESTORS] = list(map(Transcript.of, states))


def _ancestors(state: State) -> list[Transcript]:
    if state.lineage and ANCESTORS not in state.derived:
        raise ConfigError(f"the parent of run {state.run} was pruned")
    return list(state.derived.get(ANCESTORS, ()))


def _repeats_unknown_outcome(
    lineage: list[Transcript], item: ProposedCall, tool: Tool, args: dict[str, Any], seen: dict[str, Any] | None
) -> bool:
    *above, own = lineage
    if tool.toolset:
        earlier = (own.items[key] for key in own.history.unknown if key in own.items and key != item.key)
        return any(call.same_as(tool.name, args, seen) for call in earlier)
    here = [key for key in own.history.unknown_like(tool.name, args) if key != item.key]
    return bool(here) or any(one.history.unknown_like(tool.name, args) for one in above)
