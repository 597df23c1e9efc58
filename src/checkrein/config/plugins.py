"""The settings of gates and toolsets, whose classes an installed package may bring."""

from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    GetPydanticSchema,
    SerializeAsAny,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from checkrein.config.fields import Name
from checkrein.config.gates import (
    CommandGateConfig,
    ContractGateConfig,
    GateConfig,
    HumanGateConfig,
    JudgeGateConfig,
    PythonGateConfig,
    QuotesGateConfig,
)
from checkrein.config.lighthouse_gate import LighthouseGateConfig
from checkrein.config.section import Section, read_table
from checkrein.config.site_gate import SiteGateConfig
from checkrein.core.errors import ConfigError
from checkrein.core.plugins import GATES, TOOLSETS, Plugin, type_argument

S = TypeVar("S", bound=Section)


class ToolsetConfig(Section):
    """The settings of a toolset that a package adds. The package subclasses this, and names the keys."""


def settings_class(plugin: Plugin, base: type[S]) -> type[S]:
    """The `Settings` of `class Mine(Base[Settings])`, or else `base`."""
    found = plugin.load()
    return (type_argument(found, base) if isinstance(found, type) else None) or base


def _read_gate(table: object, read_built_in: ValidatorFunctionWrapHandler) -> Any:
    kind = table.get("kind") if isinstance(table, dict) else getattr(table, "kind", None)
    if plugin := GATES.installed(kind) if isinstance(kind, str) else None:
        return read_table(settings_class(plugin, GateConfig), table)
    return read_built_in(table)


def _read_toolsets(tables: dict[str, Any]) -> dict[str, Any]:
    return {name: toolset_settings(name, table) for name, table in tables.items()}


def toolset_settings(name: str, table: object) -> ToolsetConfig:
    """Raises ConfigError."""
    if name in TOOLSETS.reserved:
        raise ConfigError(f"toolsets.{name}: it is built in, and its settings are under [browser] or [sandbox]")
    try:
        return read_table(settings_class(TOOLSETS.get(name), ToolsetConfig), table)
    except ValueError as error:
        raise ConfigError("\n".join(f"toolsets.{name}: {line}" for line in str(error).split("\n"))) from None


# Named here too, so that the schema of the file has them, and reading the file imports no gate.
BuiltInGate = Annotated[
    ContractGateConfig
    | CommandGateConfig
    | PythonGateConfig
    | QuotesGateConfig
    | JudgeGateConfig
    | HumanGateConfig
    | SiteGateConfig
    | LighthouseGateConfig,
    Field(discriminator="kind"),
]
AnyGate = Annotated[
    GateConfig,
    GetPydanticSchema(lambda _type, handler: handler.generate_schema(BuiltInGate)),
    WrapValidator(_read_gate),
    SerializeAsAny(),
]
ToolsetTables = Annotated[dict[Name, Any], AfterValidator(_read_toolsets)]
