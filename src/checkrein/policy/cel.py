"""The CEL library: parsing a condition, asking about a function, and evaluating."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import sha256
from itertools import product
from operator import add
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]

from checkrein.core.forks import cached_property
from checkrein.core.syntax import invisible
from checkrein.policy import loops
from checkrein.policy.call_list import RESULT
from checkrein.policy.functions import ARITHMETIC
from checkrein.policy.projection import CALLS, Read, for_cel
from checkrein.policy.rule_functions import RuleFunction, functions_in
from checkrein.policy.static_types import ANYTHING, Shape
from checkrein.policy.syntax import (
    ACCUMULATOR,
    TYPE_NAMES,
    Mistake,
    Node,
    read_tree,
    write_list,
    write_node,
    write_tree,
)

_T = cel.Type
_SAMPLES = {
    "null": _T.NULL,
    "boolean": _T.BOOL,
    "whole": _T.INT,
    "number": _T.DOUBLE,
    "string": _T.STRING,
    "bytes": _T.BYTES,
    "array": _T.LIST,
    "object": _T.MAP,
    "timestamp": _T.TIMESTAMP,
    "duration": _T.DURATION,
    "type": _T.TYPE,
    "anything": _T.DYN,
}
_CALLS, _TOOL = Read(CALLS), Read(("tool",))
NOW = "now"
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_UNBOUND = re.compile(r'No value with name "(\w+)"')


class Unevaluated(Exception):
    """Why an expression has no value."""


@cache
def _environment(*added: RuleFunction) -> cel.Env:
    from cel_expr_python.ext import ext_strings  # type: ignore[import-untyped]

    def declare(name: str, result: cel.Type, ways: list[tuple[Any, Sequence[cel.Type]]]) -> cel.FunctionDecl:
        overloads = [cel.Overload(f"{name}{n}", result, types, impl=impl) for n, (impl, types) in enumerate(ways)]
        return cel.FunctionDecl(name, overloads)

    # The library has no parameter of any type, so the arguments come as one list.
    functions = [declare(f"@{function.name}", _T.DYN, [(function, [_T.LIST])]) for function in added]
    for name, calculate in ARITHMETIC.items():
        on_numbers = [(calculate, pair) for pair in product((_T.INT, _T.UINT, _T.DOUBLE), repeat=2)]
        joins = [(add, (kind, kind)) for kind in (_T.STRING, _T.LIST) if name == "_+_"]
        functions.append(declare(f"@{name}", _T.DYN, [*on_numbers, *joins]))
    return cel.NewEnv(
        variables={f"a_{name}": sample for name, sample in _SAMPLES.items()},
        extensions=[ext_strings.ExtStrings()],
        functions=functions,
    )


@cache
def returns(call: str) -> str | None:
    """The kind that CEL gives a call on sample variables, such as `a_string.trim()`; None if it has none."""
    try:
        result = _environment().compile(call).return_type().name().partition("<")[0]
    except RuntimeError:
        return None
    kinds = {sample.name().partition("<")[0]: kind for kind, sample in _SAMPLES.items()}
    return "number" if result in ("INT", "UINT") else kinds.get(result, "anything")


def complaint(call: Node) -> str | None:
    """The error of an expression that reads nothing."""
    try:
        result = _environment().deserialize(write_tree(write_node(call))).eval()
    except RuntimeError as error:
        return _STATUS.sub("", str(error))
    return _STATUS.sub("", result.value()) if result.type() == _T.ERROR else None


def constant(node: Node) -> object:
    """The value of an expression that reads nothing. That of an error is its text."""
    return _environment().deserialize(write_tree(write_node(node))).eval().plain_value()


class Condition:
    """A rule's `when`, parsed. One that `gives` other kinds of value is a quota's `amount` or `per`."""

    def __init__(self, source: str, gives: tuple[str, ...] = ("boolean",)) -> None:
        self.gives = gives
        self.reads: dict[str, Read] = {}
        try:
            self.tree = _with_now(read_tree(_environment().compile(source, disable_check=True).serialize()))
        except RuntimeError as error:
            if "recursion limit" in str(error):
                raise RecursionError from None
            detail = _STATUS.sub("", str(error)).split("\nERROR")[0]
            detail = re.sub(r"ERROR: <input>:(\d+):(\d+):( Syntax error:)?", r"line \1, column \2:", detail)
            if at := re.match(r"line (\d+), column (\d+): unexpected character", detail):
                character = "".join(source.split("\n")[int(at[1]) - 1 :])[int(at[2]) - 1 :][:1]
                detail = detail.replace("unexpected character", invisible(character) or "unexpected character", 1)
            raise Mistake(f"has a syntax error in its condition, at {detail}") from None
        self.functions, self._names_result = functions_in(self.tree), _names(self.tree, RESULT)
        self.serialized = write_node(self._rewrite(self.tree, TYPE_NAMES))
        try:
            _environment().deserialize(write_tree(self.serialized))
        except RuntimeError:
            raise RecursionError from None

    @cached_property
    def paths(self) -> set[tuple[str, ...]]:
        """All that it reads, each as far as it is spelt out."""
        return {(*read.path, read.key) if read.asks in ("has", "in") else read.path for read in self.reads.values()}

    @property
    def reads_outcomes(self) -> bool:
        """Whether it matters to it how earlier calls ended."""
        return self.reads_results or (CALLS in self.paths and _names(self.tree, "status"))

    @property
    def reads_results(self) -> bool:
        return any(read.with_results for read in self.reads.values())

    def _rewrite(self, node: Node, local: frozenset[str]) -> Node:
        """Turn each read into a variable, and arithmetic and rule functions into calls of our own."""
        if read := _as_read(node, local):
            return self._variable(read)
        if node.form == "loop":
            inner = local | {node.name, ACCUMULATOR}
            body = tuple(self._rewrite(part, inner) for part in node.args[1:])
            items = self._calls_for(node._replace(args=(node.args[0], *body)), local)
            return loops.in_linear_time(node._replace(args=(items or self._rewrite(node.args[0], local), *body)))
        args = tuple(self._rewrite(arg, local) for arg in node.args)
        if node.form == "call" and node.name in self.functions:
            return Node("call", f"@{node.name}", (Node("list", args=args),))
        # The library takes no time back from a function of ours, and the macros' own sums need no help.
        ours = node.name in ARITHMETIC and not node.is_time and args[0] != Node("name", ACCUMULATOR)
        return Node(node.form, f"@{node.name}" if ours else node.name, args, node.raw)

    def _calls_for(self, loop: Node, local: frozenset[str]) -> Node | None:
        """Where a loop over `run.calls` passes over some tools, a variable that has only the calls of the others."""
        if _as_read(loop.args[0], local) != _CALLS or (skips := loops.skips(loop, "tool")) is None:
            return None
        program = _environment().deserialize(write_tree(write_node(skips)))

        @lru_cache(maxsize=4096)
        def wants(ruled_on: object, tool: str) -> bool:
            known = {loop.name: tool} | ({} if ruled_on is None else {_TOOL.variable: ruled_on})
            with suppress(Exception):
                given = {name: for_cel(value, ANYTHING) for name, value in known.items()}
                return program.eval(_environment().Activation(given)).value() is not True
            return True

        return self._variable(_CALLS._replace(key=sha256(repr(skips).encode()).hexdigest(), wants=wants))

    def _variable(self, read: Read) -> Node:
        read = read._replace(with_results=self._names_result and read.path == _CALLS.path)
        self.reads[read.variable] = read
        return Node("name", read.variable)


def _names(node: Node, field: str) -> bool:
    return field in (node.text, node.name) or any(_names(arg, field) for arg in node.args)


def _with_now(node: Node) -> Node:
    """The values hold the time as text, as JSON must, and a condition sees a timestamp."""
    if node.form == "name":
        return Node("call", "timestamp", (node,)) if node.name == NOW else node
    if node.form == "loop" and node.name == NOW:
        return node._replace(args=(_with_now(node.args[0]), *node.args[1:]))
    return node._replace(args=tuple(map(_with_now, node.args)))


def _as_read(node: Node, local: frozenset[str]) -> Read | None:
    if node.form == "has":
        read, owner = Read((), "has", node.name), node.args[0]
    elif node.name == "@in" and (key := node.args[0].text) is not None:
        read, owner = Read((), "in", key), node.args[1]
    elif node.form in ("call", "method") and node.name == "size" and len(node.args) == 1:
        read, owner = Read((), "size"), node.args[0]
    else:
        read, owner = Read(()), node
    steps: list[str] = []
    while (step := owner.step) is not None:
        steps.insert(0, step)
        owner = owner.args[0]
    if owner.form != "name" or owner.name in local:
        return None
    return read._replace(path=(owner.name, *steps))


class Batch:
    """Conditions that are evaluated on the same values."""

    def __init__(self, conditions: Iterable[Condition], variables: Mapping[str, Shape]) -> None:
        self._conditions = list(conditions)
        reads = {name: read for condition in self._conditions for name, read in condition.reads.items()}
        self._reads = [(name, read, read.shape_in(variables)) for name, read in reads.items()]
        # A value that is only read, as most amounts and keys are, needs no call into the library.
        self._only_reads = [_as_read(one.tree, TYPE_NAMES) for one in self._conditions] == list(reads.values())
        functions = {name: found for condition in self._conditions for name, found in condition.functions.items()}
        self._environment = _environment(*(functions[name] for name in sorted(functions)))
        self.calls_a_plugin = any(function.plugin.package for function in functions.values())
        # A call into the library costs ten times what a condition does, so one list holds them all.
        together = write_tree(write_list([condition.serialized for condition in self._conditions]))
        try:
            self._together: cel.Expression | None = self._environment.deserialize(together)
        except RuntimeError:
            self._together = None

    @cached_property
    def _apart(self) -> list[cel.Expression]:
        return [self._environment.deserialize(write_tree(condition.serialized)) for condition in self._conditions]

    def size(self, values: Mapping[str, Any], limit: int) -> int:
        """About how many conditions and values an evaluation would go through. It stops counting at `limit`."""
        count = len(self._conditions)
        for _, read, _ in self._reads:
            if count < limit:
                count += read.size(values, limit - count)
        return count

    def _activation(self, values: Mapping[str, Any]) -> tuple[cel.Activation, dict[str, str]]:
        """With why each read that is missing from it could not be made."""
        data: dict[str, object] = {}
        unread: dict[str, str] = {}
        for name, read, shape in self._reads:
            try:
                data[name] = read.take(values, shape)
            except Exception as error:
                unread[name] = read.explain(values, error)
        return self._environment.Activation(data), unread

    def compute(self, values: Mapping[str, Any]) -> list[Any]:
        """The value of each expression. Raises Unevaluated."""
        if self._only_reads:
            with suppress(Exception):
                return [read.take(values, shape) for _, read, shape in self._reads]
        activation, unread = self._activation(values)
        if self._together is not None:
            with suppress(Unevaluated):
                return list(_value(self._together, activation, unread))
        return [_value(program, activation, unread) for program in self._apart]

    def evaluate(self, values: Mapping[str, Any]) -> Sequence[object]:
        """For each condition: True, False, or as a string the reason why it is neither."""
        activation, unread = self._activation(values)
        if self._together is not None:
            try:
                outcomes = self._together.eval(activation).plain_value()
                if type(outcomes) is list and set(map(type, outcomes)) <= {bool}:
                    return outcomes
            except Exception:
                pass
        # One error spoils the whole list, so only now is each asked for its own outcome.
        return [_outcome(program, activation, unread) for program in self._apart]


def _outcome(program: cel.Expression, activation: cel.Activation, unread: dict[str, str]) -> bool | str:
    try:
        value = _value(program, activation, unread)
    except Unevaluated as error:
        return str(error)
    return value if type(value) is bool else "the condition gave neither true nor false"


def _value(program: cel.Expression, activation: cel.Activation, unread: dict[str, str]) -> Any:
    try:
        result = program.eval(activation)
        if result.type() != _T.ERROR:
            return result.plain_value()
        value = result.value()
    except Exception as error:
        value = str(error)
    if unbound := _UNBOUND.search(value):
        raise Unevaluated(unread.get(unbound[1], "a value is missing"))
    # A long one quotes a value. Cut short, it could end inside a secret, which the scrub would then miss.
    raise Unevaluated(said if 0 < len(said := _STATUS.sub("", value)) <= 300 else "the condition failed")
