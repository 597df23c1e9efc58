"""The arguments that every integration takes, and the request that they make of a framework's context."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType
from typing import Any, TypeAlias, TypeVar

from pydantic import BaseModel

from checkrein.core.actors import Actor
from checkrein.core.errors import InputError
from checkrein.core.values import to_value
from checkrein.flows.guard.framework.provenance import Conversation
from checkrein.flows.guard.framework.request import ENCLOSING, Frameworks, GuardedRequest
from checkrein.flows.guard.framework.session import SessionId
from checkrein.harness import Harness

T = TypeVar("T")
PerRequest: TypeAlias = T | Callable[[Any], T]
"""A value, or a function of the framework's context that gives it for each request."""
Input: TypeAlias = Mapping[str, Any] | BaseModel | None
APPROVAL = "checkrein_approval"
"""The key under which a paused framework shows the id of an approval."""


@dataclass(frozen=True, eq=False)
class Binding:
    """An agent's harness, and how to tell who asks it."""

    host: str
    harness: Harness
    actor: PerRequest[Actor]
    input: PerRequest[Input]
    deps: Any
    session: PerRequest[str | None]
    untrusted: PerRequest[bool]

    def __post_init__(self) -> None:
        if not isinstance(self.harness, Harness):
            raise InputError(f"a guard needs a Harness, such as Harness.load(), not {type(self.harness).__name__}")
        if not _is_function(self.actor):
            self.frameworks.kernel.identify(self.actor)  # type: ignore[arg-type]

    def __deepcopy__(self, _memo: object) -> "Binding":
        return self

    @property
    def frameworks(self) -> Frameworks:
        return self.harness._frameworks

    def request(
        self, context: Any, deps: Any, session: str, conversation: Callable[[], Conversation], *, kept: bool = True
    ) -> GuardedRequest:
        """`deps` and `session` are the framework's own, and `kept` says whether it keeps that id while paused.

        An agent that a guarded tool calls works for the same request. What it is told is only a model's words.
        """
        if (enclosing := ENCLOSING.get()) and enclosing.frameworks is self.frameworks:
            return enclosing

        def read(given: Any) -> Any:
            return given(context) if _is_function(given) else given

        actor, named, given = self.frameworks.kernel.identify(read(self.actor)), read(self.session), read(self.input)
        if not isinstance(named, str | None):
            raise InputError(f"session must be text, not {type(named).__name__}")
        try:
            given = {} if given is None else to_value(dict(given) if isinstance(given, Mapping) else given)
        except ValueError as error:
            raise InputError(f"the input cannot be used: {error}") from None
        if not isinstance(given, dict):
            raise InputError("the input must be an object with fields, such as a dict")
        id = SessionId(self.host, named or session, actor, "application" if named else "framework" if kept else "guard")
        deps = deps if self.deps is None else read(self.deps)
        return GuardedRequest(self.frameworks, id, given, deps, bool(read(self.untrusted)), conversation)


def _is_function(given: object) -> bool:
    """Other callable things, such as a session factory among `deps`, are values."""
    return isinstance(given, (FunctionType, MethodType, partial))
