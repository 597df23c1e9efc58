"""Look-ups: the host's functions that give rules live state."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from checkrein.config import Config, LookupConfig
from checkrein.config.tools import Context
from checkrein.core.errors import ConfigError
from checkrein.core.values import format_path, to_value
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.kernel.functions import signature_of
from checkrein.kernel.proposal_functions import NoValue, ProposalFunction
from checkrein.policy import LookupType, Target


class Lookup:
    """One look-up, whose function's return type is its contract."""

    def __init__(self, name: str, config: LookupConfig, sources: Sources) -> None:
        with blame(f"lookups.{name}.get"):
            self._get = ProposalFunction(function := sources.function(config.get), config.timeout)
            signature = signature_of(function)
            if signature.return_annotation is signature.empty:
                raise ConfigError(f"{self._get.function.name} needs a return type, which rules are checked against")
            self._contract = self._get.adapter(signature.return_annotation)
        self.type = LookupType(name, config.on, self._contract.json_schema(mode="serialization"))

    def check(self, targets: Iterable[Target]) -> None:
        """Fail the load if it takes something that one of these does not have."""
        with blame(f"lookups.{self.type.name}.get"):
            for target in targets:
                self._get.check(target.variables, target.names[-1])

    async def get(self, context: Context, values: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None) -> Any:
        """Raises NoValue."""
        return self.checked(await self._get.call(context, values, loop))

    def checked(self, value: Any) -> Any:
        """As plain JSON. Raises NoValue for one that is not of the return type."""
        try:
            valid = self._contract.validate_python(value, from_attributes=True)
            return to_value(self._contract.dump_python(valid, mode="json", by_alias=True, warnings="error"))
        except ValidationError as invalid:
            error = invalid.errors()[0]
            where = format_path(error["loc"]) or "it"
            raise NoValue(f"its value does not fit its return type, at {where}: {error['msg']}") from None
        except Exception as error:
            raise NoValue(f"its value cannot be kept: {error}") from None


def load_lookups(config: Config, sources: Sources) -> dict[str, Lookup]:
    return {name: Lookup(name, lookup, sources) for name, lookup in config.lookups.items()}
