"""What a function's signature and docstring become."""

from datetime import date
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from checkrein import Context, tool
from checkrein.config import AgentConfig, Config
from checkrein.core.errors import ConfigError
from checkrein.files.code import Sources
from checkrein.tools.toolbox import Toolbox

from support.projects import ANA

CONTEXT = Context(ANA, "the shop", {}, "key", "run")


@pytest.fixture
def make(tmp_path):
    def make(function):
        agent = AgentConfig(model="main", instructions="Help.", tools=[function])
        [made] = Toolbox(agent, Config(), Sources(tmp_path)).own.values()
        return made

    return make


class Address(BaseModel):
    city: str


def defaults(a: int, b: str = "x", *, c: int = Field(3, gt=0), d: str = None):  # noqa: RUF013
    return a, b, c, d


def typed(to: Address, on: date, speed: Literal["slow", "fast"], count: Annotated[int, Field(gt=0)] = 1):
    return to, on, speed, count


def quoted(to: "list[Address]", context: "Context") -> "Unknown":  # noqa: F821
    return to, context.deps


async def waits(context: Context, a: int, /):
    return a, context.deps


def odd(schema: int, _id: int, model_config: int, copy: int, self: int):
    return schema, _id, model_config, copy, self


@tool(read_only=True)
def find(store, order: int, tenant: str):
    """Find an order."""
    return store, order, tenant


class Shop:
    def method(self, a: int):
        return a

    def __call__(self, to: "Address"):
        return to


OSLO, SENT = Address(city="Oslo"), {"to": {"city": "Oslo"}, "on": "2026-01-31", "speed": "fast"}
BOUND = partial(find, "store", tenant="ours")


@pytest.mark.parametrize(
    ("function", "args", "received"),
    [
        (defaults, {"a": 1}, (1, "x", 3, None)),
        (typed, SENT, (OSLO, date(2026, 1, 31), "fast", 1)),
        (quoted, {"to": [{"city": "Oslo"}]}, ([OSLO], "the shop")),
        (waits, {"a": 1}, (1, "the shop")),
        (odd, {"schema": 1, "_id": 2, "model_config": 3, "copy": 4, "self": 5}, (1, 2, 3, 4, 5)),
        (Shop().method, {"a": 1}, 1),
        (Shop(), {"to": {"city": "Oslo"}}, OSLO),
        (BOUND, {"order": 7}, ("store", 7, "ours")),
    ],
)
async def test_a_function_receives_its_own_types(make, function, args, received):
    made = make(function)
    checked, problems = made.contract.check(args)
    assert problems == []
    assert made.contract.schema["required"] == list(args)
    assert await made.call(CONTEXT, checked) == received


@pytest.mark.parametrize(
    ("function", "args", "said"),
    [
        (defaults, {}, "a is missing"),
        (defaults, {"a": "1"}, "of type integer"),
        (defaults, {"a": 1, "c": 0}, "above 0"),
        (typed, SENT | {"speed": "warp"}, 'one of "slow", "fast"'),
        (typed, SENT | {"count": 0}, "above 0"),
        (typed, SENT | {"to": {}}, "to.city is missing"),
        (waits, {"a": 1, "context": {}}, "context is not in the contract"),
        (BOUND, {"order": 7, "tenant": "theirs"}, "tenant is not in the contract"),
    ],
)
def test_arguments_outside_the_signature_are_refused(make, function, args, said):
    [problem] = make(function).contract.check(args)[1]
    assert said in str(problem)


def test_a_partial_keeps_the_name_description_and_options(make):
    made = make(BOUND)
    assert (made.name, made.description, made.start) == ("find", "Find an order.", "auto_approve")


@pytest.mark.parametrize(
    "notes",
    [
        "Args:\n    order: Its number.",
        "Parameters\n----------\norder : int\n    Its number.",
        ":param order: Its number.",
    ],
)
def test_each_docstring_style_describes_the_tool_and_its_parameters(make, notes):
    def lookup(order: int): ...

    lookup.__doc__ = f"Find an order.\n\nEven an old one.\n\n{notes}"
    made = make(lookup)
    assert made.description == "Find an order.\n\nEven an old one."
    assert made.contract.schema["properties"]["order"]["description"] == "Its number."


def untyped(order): ...
def starred(*orders: int): ...
def unknown(order: "Missing"): ...  # noqa: F821
def prose(order: "an order"): ...  # noqa: F722
def opaque(shop: Shop): ...


@pytest.mark.parametrize("function", [untyped, starred, unknown, prose, opaque, lambda: None])
def test_a_function_that_makes_no_contract_is_named_in_one_line(make, function):
    with pytest.raises(ConfigError, match=rf"\A{function.__name__}.*\Z"):
        make(function)
