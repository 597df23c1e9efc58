"""The settings that all gates share, and those of each built-in kind but `site` and `lighthouse`."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from checkrein.config.fields import Code, ContractSource, Count, Duration, Names, Text
from checkrein.config.flows import ApprovalConfig, Caps
from checkrein.config.instructions import OR_FILE
from checkrein.config.section import Section

Globs = Annotated[Names, Field(min_length=1)]


class Defect(Section):
    """A small fault that a gate must refuse: an edit of one file, or a patch."""

    name: Text
    """The defect's name in the report."""
    file: Text | None = None
    """The file to change."""
    find: Annotated[str, Field(min_length=1)] | None = None
    """Text in the file, whatever its line ends. `replace` takes the place of the first occurrence."""
    replace: str | None = None
    """What takes the place of `find`."""
    append: str | None = None
    """Text to add at the file's end, starting on a line of its own."""
    write: str | None = None
    """The file's whole new text. The file is made if there is none."""
    delete: bool = False
    """Remove the file."""
    patch: Text | None = None
    """In place of `file`: a file that holds a unified diff. It needs git."""
    expect: Text | None = None
    """Text that a finding must hold, so that the gate fails for the right reason."""

    @model_validator(mode="after")
    def _one_change(self) -> Self:
        edits = (self.find is not None) + (self.append is not None) + (self.write is not None) + self.delete
        if (edits, bool(self.file), bool(self.patch)) not in ((1, True, False), (0, False, True)) or (
            (self.find is None) != (self.replace is None)
        ):
            raise ValueError("give a patch, or a file with one of: find and replace, append, write, delete")
        return self


def _require_kind(schema: dict[str, Any]) -> None:
    if schema["properties"]["kind"].pop("default", None):
        schema["required"] = ["kind", *schema.get("required", ())]


class GateConfig(Section):
    """The settings that every gate has. A subclass has its `kind` as a default, but a table must name it."""

    model_config = ConfigDict(json_schema_extra=_require_kind)

    kind: str
    needs: Names = []
    """Gates that must run first. If a blocking one does not pass, or one is skipped, this one is skipped."""
    blocking: bool = True
    """If `false`, the gate's findings are shown, but it never fails the check."""
    counts_in: Text | None = None
    """An environment variable such as `CI`, or `NAME=value`. The gate is blocking only where that is set."""
    timeout: Duration = timedelta(minutes=10)
    """How long the gate may run. After that its status is `broken`."""
    inputs: Names = []
    """The files that decide its result. While they and its settings are unchanged, it is not run again."""
    protect: Names = []
    """Files that an agent may not change without a person."""
    allow_new: Names = []
    """Protected files that an agent may create freely, such as new tests. Test runner configuration is excepted."""
    defects: list[Defect] = []
    """Faults that `check --prove` plants in a copy of the project, to show that the gate catches them."""

    @model_serializer(mode="wrap")
    def _keep_kind(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        """Stored digests leave out defaults, and must still cover the kind."""
        return {"kind": self.kind} | dump(self) if info.exclude_defaults else dump(self)


class MeasuredGateConfig(GateConfig):
    """The settings of a gate that can give a score. With a bound, the median of its samples is judged."""

    samples: Annotated[Count, Field(le=99)] = 1
    """How many times to run it for a score. The median is used."""
    at_least: float | None = None
    """The lowest score that passes."""
    at_most: float | None = None
    """The highest score that passes."""

    @property
    def measures(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.samples > 1 and not self.measures:
            raise ValueError("samples is only for a gate with a score; set at_least or at_most, or remove samples")
        return self


class CommandGateConfig(MeasuredGateConfig):
    """A gate that runs a shell line, and passes when that exits with 0."""

    kind: Literal["command"] = "command"
    run: Text
    """A shell line, run in the project's folder. With `at_least` or `at_most`, its last line of output is the score."""
    junit: Names = []
    """The JUnit XML that it writes: files or globs. Not together with `at_least` or `at_most`."""

    @model_validator(mode="after")
    def _one_verdict(self) -> Self:
        if self.junit and self.measures:
            raise ValueError("junit cannot go with at_least or at_most; check the score in a second gate")
        return self


class ContractGateConfig(GateConfig):
    """A gate that checks data files or front matter against a schema."""

    kind: Literal["contract"] = "contract"
    files: Globs
    """The files to check. JSON, YAML and TOML files are checked whole, and any other by its front matter."""
    contract: ContractSource | None = Field(default=None, alias="schema")
    """A JSON Schema, as a file or an inline table, or a pydantic model as `file.py:Name`."""
    vocabulary: dict[Text, Text] = {}
    """For a field, a file of its allowed values: one on each line, or a list in a `.json`, `.yaml` or `.yml` file."""
    unique: Names = []
    """Fields whose value must be different in every file."""


class PythonGateConfig(MeasuredGateConfig):
    """A gate that calls a function of yours."""

    kind: Literal["python"] = "python"
    check: Code
    """`check(evidence)` returns a list of problems, empty for a pass. With `at_least` or `at_most`, it returns a
    score."""


class JudgeGateConfig(GateConfig):
    """A gate that asks a model whether a claim is true."""

    kind: Literal["judge"] = "judge"
    model: str
    """A name from `[models]`."""
    claim: Text | None = None
    """What must be true. For an agent it is by default that the answer meets the goal."""
    files: Names = []
    """Files that the judge is shown as evidence."""
    instructions: Annotated[str, OR_FILE] = ""
    """Further instructions for the model that judges."""


class UncachedGateConfig(GateConfig):
    """The settings of a gate whose result is never cached."""

    @model_validator(mode="after")
    def _no_inputs(self) -> Self:
        if self.inputs:
            raise ValueError(f"a {self.kind} gate is checked afresh each time, so inputs would do nothing; remove it")
        return self


class QuotesGateConfig(UncachedGateConfig):
    """A gate that checks an agent's quotations against what its tools returned."""

    kind: Literal["quotes"] = "quotes"
    fields: Names = []
    """Dotted paths in a typed answer, such as `stories.title`. Without them, all its text is checked."""


class HumanGateConfig(UncachedGateConfig, ApprovalConfig):
    """A gate that a person passes by signing off files."""

    kind: Literal["human"] = "human"
    files: Globs
    """The files that a person signs off. Any change to them needs a new sign-off."""
    question: Text = "Are these files fit to ship?"
    """What the approver is asked."""


class CheckConfig(Section):
    """The settings of `checkrein check`."""

    not_covered: Names = []
    """What no gate checks, so that a person must. Every report ends with this list."""
    limits: Caps = Field(default_factory=Caps)
    """Spending limits for the model calls of `judge` gates."""
