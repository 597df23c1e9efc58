"""How an agent's calls look to the policy and to approvers."""

from collections.abc import Mapping
from typing import Any

from checkrein.config import AgentConfig, Config
from checkrein.core.actors import ACTOR_SCHEMA
from checkrein.core.contracts import Contract, require
from checkrein.core.errors import ConfigError, InputError, hint
from checkrein.core.ladder import Rung
from checkrein.core.schemas import Schema
from checkrein.core.state import State
from checkrein.flows.agent.provenance import trusted_args
from checkrein.flows.agent.transcript import CALL_STATUSES, ProposedCall, Transcript
from checkrein.flows.manifest import ConfiguredFlow
from checkrein.kernel.cases import Case, as_asked
from checkrein.kernel.flow import Editable
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.policy import Target
from checkrein.tools.tool import Tool
from checkrein.tools.toolbox import Toolbox


class Proposer(ConfiguredFlow):
    config: AgentConfig
    kernel: Kernel
    others: Mapping[str, "Proposer"]
    above: tuple[str, ...] = ()
    """The flows that it always works under."""

    def __init__(self, toolbox: Toolbox, input: Contract | None, project: Config) -> None:
        self.toolbox, self.input = toolbox, input
        self._needs_provenance = any("trusted_args" in entry.when for entry in (*project.rules, *project.allow))
        self._has_children = any(tool.agent for tool in toolbox.own.values())
        self._targets: dict[tuple[object, ...], Target] = {}
        self.targets = [self.target(tool, self.above) for tool in toolbox.own.values()]

    def tool(self, talk: Transcript, name: str) -> Tool | None:
        if name in self.toolbox.own:
            return self.toolbox.own[name]
        known = talk.state.derived.get(Toolbox)
        if known is None or known[0] is not talk.servers:
            known = talk.state.derived[Toolbox] = talk.servers, self.toolbox.served(talk.servers, {})
        return known[1].get(name)

    def target(self, tool: Tool, above: tuple[str, ...] = ()) -> Target:
        """The rules on an agent hold for its children's calls too, so their names are part of it."""
        key = (*above, tool.name, tool.start, tool.contract.text)
        if key not in self._targets:
            given = self.input.schema if self.input and not above else {}
            known = {} if self.toolbox.servers else {"enum": list(self.toolbox.own)}
            variables = {
                "tool": {"type": "string", "enum": [tool.name]},
                "args": tool.contract.schema,
                "input": given,
                "run": _run_schema(tool.contract, known),
                "actor": ACTOR_SCHEMA,
                **tool.variables,
            }
            self._targets[key] = Target((*above, self.name, *tool.names), variables, tool.start, tool.each)
        return self._targets[key]

    def case_for(
        self, talk: Transcript, item: ProposedCall, tool: Tool, args: dict[str, Any], seen: dict[str, Any] | None
    ) -> Case:
        lineage = [*self._ancestors(talk), talk]
        calls = talk.calls
        if item.view is not None or len(lineage) > 1:
            calls = [view for one in lineage for view in one.calls if view is not item.view]
        run = {"agent": self.name, "calls": calls, "untrusted": talk.untrusted}
        if self._needs_provenance:
            run["trusted_args"] = trusted_args(args, lineage)
        started, above = talk.state.started, tuple(one.state.name for one in lineage[:-1])
        actor = talk.state.actor.for_rules()
        values = {"tool": tool.name, "args": args, "input": started.input, "run": run, "actor": actor}
        if tool.shows:
            values |= tool.shows(args, seen or {})
        # Only a family of runs has to look through all the calls, which would slow each step of a long run.
        earlier = calls if above or self._has_children else [one.view for one in talk.timed_out]
        again = not tool.repeatable and {"tool": tool.name, "args": args, "status": "unknown"} in earlier
        if tool.station and not tool.repeatable:
            again = any(one.same_as(tool.name, args, seen) for one in talk.timed_out)
        rung: Rung
        rung, why = (seen or {}).get("concern") or ("auto_approve", "")
        if again and rung != "reject":
            rung, why = "human_review", f"The same call timed out earlier, and may have taken effect. {why}".strip()
        return Case(
            item.key,
            tool.name,
            self.target(tool, above),
            values,
            "args",
            at_least=rung,
            why=why,
            repeatable=tool.repeatable,
            approvers=[group for name in above if name in self.others for group in self.others[name].config.approvers],
        )

    def _ancestors(self, talk: Transcript) -> list[Transcript]:
        """They stand still while their child works, so they are read once."""
        state = talk.state
        if not state.lineage:
            return []
        if "ancestors" not in state.derived:
            runs = [Run.load(self.kernel, run).state for run, _ in state.lineage]
            if any(above.pruned for above in runs):
                raise ConfigError(f"the parent of run {state.run} was pruned")
            state.derived["ancestors"] = list(map(Transcript.of, runs))
        return list(state.derived["ancestors"])

    def case(self, state: State, key: str) -> Case:
        if not key[0].isdigit():
            return as_asked(state, key)
        proposal, closed = state.proposal(key), key in state.returned or state.proposal(key).result
        # For a call that is over, the run is seen as it stood when the call was last ruled on.
        talk = Transcript.of(state, proposal.rulings[-1].seq if closed else None)
        item = talk.items[key]
        if (tool := self.tool(talk, item.call.tool)) is None or item.view is None:
            raise ConfigError(f"{item.call.tool} is no longer among the tools of {self.name}; resume the run")
        return self.case_for(talk, item, tool, proposal.edit.get("args", item.proposed), item.seen)

    def edited(self, state: State, case: Case, edit: Any) -> Case:
        talk = Transcript.of(state)
        tool = self.tool(talk, case.tool)
        assert tool is not None
        return self.case_for(talk, talk.items[case.key], tool, edit, talk.items[case.key].seen)

    def editable(self, state: State, key: str) -> Editable | None:
        talk = Transcript.of(state)
        if key not in talk.items or (tool := self.tool(talk, talk.items[key].call.tool)) is None:
            return None
        return Editable(tool.contract, "the edit", {name: talk.items[key].proposed.get(name) for name in tool.fixed})

    def example(self, on: str, values: dict[str, Any]) -> Case:
        name = values.get("tool", on)
        if (tool := self.toolbox.own.get(name)) is None:
            raise InputError(f"a case for {self.name} names one of its tools in tool; {hint(name, self.toolbox.own)}")
        args, run = require(tool.contract, values.get("args", {}), "args"), values.get("run", {})
        given = require(self.input, values.get("input"), "input") if self.input else values.get("input", {})
        run = {"agent": self.name, "calls": [], "untrusted": False} | run
        run["trusted_args"] = dict.fromkeys(args, False) | run.get("trusted_args", {})
        made = {"tool": name, "args": args, "input": given, "run": run, "actor": values["actor"]}
        if tool.shows:
            made |= tool.shows(args, {name: values[name] for name in tool.variables if name in values})
        return Case("example", name, self.target(tool, self.above), made, "args")


def _run_schema(args: Contract, known_tools: Schema) -> Schema:
    call = {"tool": {"type": "string", **known_tools}, "args": {}, "status": {"enum": list(CALL_STATUSES)}}
    flag = {"type": "boolean"}
    return {
        "type": "object",
        "properties": {
            "agent": {"type": "string"},
            "calls": {"type": "array", "items": {"type": "object", "properties": call}},
            "untrusted": flag,
            "trusted_args": {"type": "object", "properties": dict.fromkeys(args.fields, flag)},
        },
    }
