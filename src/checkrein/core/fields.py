"""Typed fields over the two JSON objects that the journal stores: signed facts, and content that can be pruned.

A record keeps those objects as they were written or read, so no stored key is lost or changed on the way.
"""

from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

from checkrein.core.actors import Actor

R = TypeVar("R", bound="Record")
_REQUIRED: Any = object()
_EMPTY: tuple[object, ...] = ([], {}, ())


class _Field(NamedTuple):
    """Where one field is stored, and what it reads as when it is absent."""

    part: str
    key: str | None
    default: Any
    sparse: bool
    """Whether it is left out when it is empty or has its default."""

    def reader(self) -> property:
        key, default = self.key, self.default
        if self.part == "actor":
            return property(lambda r: Actor.from_facts(r.facts) if default is _REQUIRED or "actor" in r.facts else None)
        if self.part == "content":
            return property(lambda record: record.content.get(key, default))
        if default is _REQUIRED:
            return property(lambda record: record.facts[key])
        return property(lambda record: record.facts.get(key, default))


def fact(*, default: Any = _REQUIRED, always: bool = False, key: str | None = None, init: bool = True) -> Any:
    """A signed field. One with a `default` is stored only when it says something, unless `always` is set."""
    return _Field("facts", key, default, default is not _REQUIRED and not always)


def content(*, default: Any = _REQUIRED, pruned: Any = None, always: bool = False, key: str | None = None) -> Any:
    """A field that retention can erase. It then reads as its `default`, or as `pruned` if it has none."""
    optional = default is not _REQUIRED
    return _Field("content", key, default if optional else pruned, optional and not always)


def person(*, default: None = _REQUIRED, init: bool = True) -> Any:
    """An Actor, stored as the facts `actor`, `tenant`, `groups`, `identity` and, where there is one, `issuer`."""
    return _Field("actor", None, default, default is None)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(fact, content, person))
class Record:
    """The base of classes whose fields are declared with `fact`, `content` and `person`."""

    facts: dict[str, Any]
    content: dict[str, Any]
    """Empty where there was none, and where it was pruned."""
    _fields: ClassVar[dict[str, _Field]] = {}

    def __init_subclass__(cls) -> None:
        own = {name: one._replace(key=one.key or name) for name, one in vars(cls).items() if isinstance(one, _Field)}
        for name, field in own.items():
            setattr(cls, name, field.reader())
        cls._fields = {name: one for base in cls.__bases__ for name, one in getattr(base, "_fields", {}).items()} | own

    def __init__(self, **values: Any) -> None:
        self.facts, self.content = {}, {}
        for name, value in values.items():
            part, key, default, sparse = self._fields[name]
            if sparse and (value == default or value in _EMPTY):
                continue
            if key is not None and part != "actor":
                (self.facts if part == "facts" else self.content)[key] = value
            else:
                self.facts |= value.facts()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.facts}, {self.content})"

    def including(self, *others: "Record") -> Self:
        """Adds the fields of other records to this one."""
        for other in others:
            self.facts |= other.facts
            self.content |= other.content
        return self

    def without(self, field: str) -> Self:
        """Takes one field out of this record."""
        part, key, *_ = self._fields[field]
        getattr(self, part).pop(key, None)
        return self

    def view(self, kind: type[R]) -> R:
        """The same record through a class that declares more fields, as a flow does for what it stores."""
        viewed = object.__new__(kind)
        viewed.__dict__ = self.__dict__
        return viewed
