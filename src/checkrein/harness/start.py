"""The verbs that start a flow, and those that say what it would do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from checkrein.audit import records
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError
from checkrein.core.findings import CheckReport, ProofReport
from checkrein.core.results import AgentResult, Availability, Decision, Suggestion
from checkrein.core.state import State
from checkrein.files.attachments import AttachmentSource
from checkrein.flows.guard.flow import GUARD
from checkrein.flows.results import refusal
from checkrein.harness.base import SWEPT_AT_ONCE, HarnessBase
from checkrein.journal.store import new_run_id
from checkrein.kernel import grants, sweep, user_actions
from checkrein.kernel.availability import why_unavailable
from checkrein.kernel.starts import LONGEST_KEY, StartOptions
from checkrein.kernel.threads import blocking

if TYPE_CHECKING:
    from checkrein.flows.manifest import ConfiguredFlow
    from checkrein.harness.chat import Chat


class StartMethods(HarnessBase):
    """The part of `Harness` that starts runs."""

    async def decide(
        self,
        name: str,
        request: object,
        *,
        actor: Actor,
        deps: Any = None,
        again: bool = False,
        key: str | None = None,
        wait: bool = True,
        attachments: Sequence[AttachmentSource] = (),
    ) -> Decision:
        """Decide a request. With `again`, it is decided again even if its id was used before.

        `key` is an idempotency key: if this actor has used it, the same run is returned. `wait=False` returns at once.
        """
        flow = self._project.named(self._project.decisions, name, "decision")
        files = await self._attach(flow, attachments)
        options = StartOptions(
            self._kernel.identify(actor), deps, again, key, here=wait and self._dispatch.here, attachments=files
        )
        result = await self._started(*await flow.decide(self._kernel, request, options), deps, wait)
        assert isinstance(result, Decision)
        return result

    async def suggest(
        self,
        name: str,
        input: object,
        *,
        actor: Actor,
        deps: Any = None,
        key: str | None = None,
        attachments: Sequence[AttachmentSource] = (),
    ) -> Suggestion:
        """Ask a capability for a suggestion. It comes with the grant that `accept` needs."""
        flow = self._project.named(self._project.capabilities, name, "capability")
        options = StartOptions(
            self._kernel.identify(actor), deps, key=key, attachments=await self._attach(flow, attachments)
        )
        run, repeat = await flow.suggest(self._kernel, input, options)
        await sweep.drop_content(self._kernel, SWEPT_AT_ONCE)
        result = replace(await self._suggestion(run.state), repeat=repeat)
        return replace(result, grant=grants.sign(self._kernel, run.state)) if result.status == "suggested" else result

    async def accept(
        self,
        grant: str,
        *,
        actor: Actor,
        edit: object = None,
        subject: object = None,
        name: str | None = None,
        deps: Any = None,
    ) -> Suggestion:
        """Accept a suggestion, as it is or with `edit` in its place. `grant` is the token that `suggest` returned.

        Pass the `subject` and the capability's `name` that your route is about, and a grant for
        anything else is refused. A refusal is a result whose `cause` says why.
        """
        edited = self._admit(edit)
        actor = self._kernel.identify(actor)
        outcome = await user_actions.accept(
            self._kernel, self._project.flow_of, grant, actor, deps, edit=edited, name=name, subject=subject
        )
        await sweep.drop_content(self._kernel, SWEPT_AT_ONCE)
        return (
            refusal(*outcome, actor) if isinstance(outcome, user_actions.Refusal) else await self._suggestion(outcome)
        )

    async def run(
        self,
        name: str,
        goal: str,
        *,
        actor: Actor,
        input: object = None,
        deps: Any = None,
        again: bool = False,
        key: str | None = None,
        wait: bool = True,
        attachments: Sequence[AttachmentSource] = (),
    ) -> AgentResult:
        """Run an agent or a team on a goal. `input` holds facts from your application, which rules can trust."""
        flow = self._project.named(self._project.with_goals, name, "agent or team")
        files = await self._attach(flow, attachments)
        options = StartOptions(
            self._kernel.identify(actor), deps, again, key, here=wait and self._dispatch.here, attachments=files
        )
        result = await self._started(*await flow.run(self._kernel, goal, input, options), deps, wait)
        assert isinstance(result, AgentResult)
        return result

    def chat(
        self,
        name: str,
        *,
        actor: Actor,
        id: str | None = None,
        input: object = None,
        history: Sequence[Mapping[str, str]] = (),
        deps: Any = None,
        details: bool = False,
    ) -> "Chat":
        """A conversation with an agent. The same actor and `id` give the same one, and no `id` gives a new one.

        `input` and `history` are read when it starts. With `details`, its events hold the tools' results and the
        run's own reasons, which are not for a customer.
        """
        from checkrein.flows.chat.conversation import Conversation
        from checkrein.harness.chat import Chat

        agent = self._project.named(self._project.own_agents, name, "agent")
        if id is not None and not (isinstance(id, str) and 0 < len(id) <= LONGEST_KEY and id.isprintable()):
            raise InputError(f"a conversation's id is 1 to {LONGEST_KEY} printable characters")
        actor = self._kernel.identify(actor)
        conversation = Conversation(self._project, agent, actor, id or new_run_id(), input, history, deps)
        return Chat(conversation, self._dispatch, details)

    async def check(
        self,
        *gates: str,
        actor: Actor,
        deps: Any = None,
        again: bool = False,
        keep_going: bool = False,
        key: str | None = None,
        sandbox: bool = False,
    ) -> CheckReport:
        """Run these gates and those that they need, or all gates. With `sandbox`, run them in the sandbox."""
        options = StartOptions(self._kernel.identify(actor), deps, again, key)
        return await self._project.checks.check(self._kernel, gates, options, keep_going=keep_going, sandbox=sandbox)

    async def prove(self, *gates: str, actor: Actor, deps: Any = None) -> ProofReport:
        """Test these gates, or all gates: plant each of their defects in a copy of the project, and expect a
        failure."""
        return await self._project.checks.prove(self._kernel, gates, StartOptions(self._kernel.identify(actor), deps))

    def guard(
        self, function: Callable[..., Any], *, actor: Actor, deps: Any = None, session: str | None = None
    ) -> Callable[..., Any]:
        """The same function behind its contract, the rules and the journal, for another framework to call.

        A call that is refused, held or fails returns text for the model. Functions that are guarded for one actor
        and one `session` share a run, and rules see their calls in `run.calls`.
        """
        return self._functions.guard(function, self._kernel.identify(actor), deps, session)

    async def available(self, name: str, *, actor: Actor | None = None) -> Availability:
        """Whether a flow is on, has its key, and is within its budget and this actor's rate."""
        reason = await why_unavailable(self._kernel, self._flow(name), actor)
        return Availability(available=reason is None, reason=reason or "")

    async def manifest(self, name: str) -> dict[str, Any]:
        """What a flow sends and may do, as plain JSON that is fit to publish. It needs no store and no key."""
        from checkrein.flows.guard.manifest import describe_guard
        from checkrein.flows.manifest import describe

        if name == GUARD and name not in self._project.flows and self._project.guard.targets:
            return describe_guard(self._kernel, self._project.guard)
        return describe(self._kernel, self._flow(name))

    async def manifests(self) -> list[dict[str, Any]]:
        """Every flow's manifest, in the order of their names. The guard is among them where rules are included.

        So it is where it accepts tools that no rule can see.
        """
        listed = self.config.include or self.config.guard.unruled_tools
        guard = [GUARD] if listed and self._project.guard.targets else []
        return [await self.manifest(name) for name in sorted({*self._project.flows, *guard})]

    def _flow(self, name: str) -> "ConfiguredFlow":
        return self._project.named(self._project.flows, name, "flow")

    async def _suggestion(self, state: State) -> Suggestion:
        result = await records.load_result(self._kernel, state)
        assert isinstance(result, Suggestion)
        return result

    decide_sync = blocking(decide)
    suggest_sync = blocking(suggest)
    accept_sync = blocking(accept)
    run_sync = blocking(run)
    check_sync = blocking(check)
    prove_sync = blocking(prove)
    available_sync = blocking(available)
    manifest_sync = blocking(manifest)
    manifests_sync = blocking(manifests)
