"""The settings of a command gate."""

from typing import Literal, Self

from pydantic import model_validator

from checkrein.config.fields import Names, Text
from checkrein.config.gates import Measured


class CommandGateConfig(Measured):
    kind: Literal["command"]
    run: Text
    """A shell line, run in the project's folder. With a bound, the last line that it prints is the score."""
    junit: Names = []
    """The JUnit XML that it writes: files or globs. Not together with `at_least` or `at_most`."""

    @model_validator(mode="after")
    def _one_verdict(self) -> Self:
        if self.junit and self.measures:
            raise ValueError("give junit or a bound, not both; a second gate can judge the score")
        return self
