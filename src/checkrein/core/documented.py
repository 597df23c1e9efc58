"""A pydantic model whose fields are described by their docstrings."""

import ast
import inspect
import textwrap
from contextlib import suppress
from functools import cache
from itertools import pairwise

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema


class Documented(BaseModel):
    """A model that cannot be changed, and refuses unknown keys.

    The docstrings are read only when a JSON Schema is asked for. pydantic's own `use_attribute_docstrings` parses the
    source as each class is defined, which took a sixth of every command's start.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler, /) -> JsonSchemaValue:
        schema = handler(core)
        aliased = {info.serialization_alias: name for name, info in cls.model_fields.items()}
        for key, field in handler.resolve_ref_schema(schema).get("properties", {}).items():
            name = aliased.get(key, key)
            owner = next((base for base in cls.__mro__ if name in inspect.get_annotations(base)), cls)
            if text := _docstrings(owner).get(name):
                field.setdefault("description", text)
        return schema


@cache
def _docstrings(cls: type) -> dict[str, str]:
    # A class that was typed at a prompt has no source.
    with suppress(OSError, TypeError):
        [node] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
        return {
            ast.unparse(field.target): inspect.cleandoc(after.value.value)
            for field, after in pairwise(getattr(node, "body", ()))
            if isinstance(field, ast.AnnAssign)
            and isinstance(after, ast.Expr)
            and isinstance(after.value, ast.Constant)
            and isinstance(after.value.value, str)
        }
    return {}
