"""What every gate can be told, and the kinds that need little more."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from checkrein.config.fields import Code, Count, Duration, Names, Section, Text
from checkrein.config.flows import ApprovalConfig, Caps

Globs = Annotated[Names, Field(min_length=1)]


class Defect(Section):
    """A small fault that a gate must refuse: an edit of one file, or a patch."""

    name: Text
    """What the proof calls it."""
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


class GateConfig(Section):
    kind: str
    needs: Names = []
    """Gates that run first. If one blocks or is skipped, this one is skipped."""
    blocking: bool = True
    """With `false` it only informs, and never changes the exit."""
    counts_in: Text | None = None
    """A variable such as `CI`, or `NAME=value`, that marks the place that publishes. Elsewhere it only informs."""
    timeout: Duration = timedelta(minutes=10)
    """Past it the gate is `broken`."""
    inputs: Names = []
    """The files that decide its result. While they and its settings are unchanged, it is not run again."""
    protect: Names = []
    """Files that an agent may not change without a person."""
    defects: list[Defect] = []
    """Faults that `check --prove` puts in, to see it fail."""


class Measured(GateConfig):
    """With a bound, the gate gives a number each time it runs, and the median is judged."""

    samples: Annotated[Count, Field(le=99)] = 1
    """How often it is run for a score. The median is judged."""
    at_least: float | None = None
    """The least score that passes."""
    at_most: float | None = None
    """The greatest score that passes."""

    @property
    def measures(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.samples > 1 and not self.measures:
            raise ValueError("samples needs at_least or at_most, for the median to be judged against")
        return self


class PythonGateConfig(Measured):
    kind: Literal["python"]
    check: Code
    """`check(evidence)` returns a list of problems, empty when it passes; or, with a bound, a number."""


class JudgeGateConfig(GateConfig):
    kind: Literal["judge"]
    model: str
    """A name from `[models]`."""
    claim: Text | None = None
    """What must be true. For an agent it is by default that the answer meets the goal."""
    files: Names = []
    """Files that the judge is shown as evidence."""
    instructions: str = ""
    """More for the judge to go by."""


class Uncached(GateConfig):
    """A kind that is checked afresh each time."""

    @model_validator(mode="after")
    def _no_inputs(self) -> Self:
        if self.inputs:
            raise ValueError(f"a {self.kind} gate is checked afresh each time, so inputs would do nothing; remove it")
        return self


class QuotesGateConfig(Uncached):
    kind: Literal["quotes"]
    fields: Names = []
    """Dotted paths in a typed answer, such as `stories.title`. Without them, all its text is checked."""


class HumanGateConfig(Uncached, ApprovalConfig):
    kind: Literal["human"]
    files: Globs
    """What is signed off. Any change to them needs a new sign-off."""
    question: Text = "Are these files fit to ship?"
    """What the approver is asked."""


class CheckConfig(Section):
    not_covered: Names = []
    """What no gate checks. It ends every report."""
    limits: Caps = Field(default_factory=Caps)
    """For the judges' calls."""
