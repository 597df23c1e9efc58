"""The JSON Schema of checkrein.toml: pydantic's, with what a file can hold in place of what Python can."""

from datetime import timedelta

from pydantic.json_schema import GenerateJsonSchema

from checkrein import Config
from checkrein.config.fields import listed
from checkrein.core.clock import format_duration


class _OfTheFile(GenerateJsonSchema):
    def nullable_schema(self, schema):
        """TOML has no null."""
        return self.generate_inner(schema["schema"])

    def function_before_schema(self, schema):
        made = super().function_before_schema(schema)
        return {"anyOf": [made, made["items"]]} if schema["function"]["function"] is listed.func else made

    def default_schema(self, schema):
        made = super().default_schema(schema)
        return {key: value for key, value in made.items() if (key, value) != ("default", None)}

    def encode_default(self, dft):
        return format_duration(dft) if isinstance(dft, timedelta) else super().encode_default(dft)

    def field_title_should_be_set(self, schema):
        return False

    def sort(self, value, parent_key=None):
        return value


def build() -> dict:
    schema = Config.model_json_schema(schema_generator=_OfTheFile)
    del schema["properties"]["root"]
    return {"$schema": _OfTheFile.schema_dialect, **schema, "title": "checkrein.toml"}
