"""The settings of a contract gate."""

from typing import Literal

from pydantic import Field

from checkrein.config.fields import ContractSource, Names, Text
from checkrein.config.gates import GateConfig, Globs


class ContractGateConfig(GateConfig):
    kind: Literal["contract"]
    files: Globs
    """JSON, YAML and TOML files are checked whole, and any other by its front matter."""
    contract: ContractSource | None = Field(default=None, alias="schema")
    """A JSON Schema, as a file or an inline table, or a pydantic model as `file.py:Name`."""
    vocabulary: dict[Text, Text] = {}
    """For a field, the file of its values: one a line, or a list in a `.json`, `.yaml` or `.yml` file."""
    unique: Names = []
    """Fields whose value may occur once in all the files."""
