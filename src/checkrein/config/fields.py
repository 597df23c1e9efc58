"""The types of settings: durations, rates, names, and references to code."""

import re
import sys
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
)

from checkrein.core.clock import format_duration, parse_duration
from checkrein.core.ladder import Rung

_LOADED_FILE, _AS_FILE = re.compile(r"_checkrein_\d+_(.*)"), r"\1.py"


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _lowercased(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _lifetime(value: object) -> timedelta | None:
    return None if _lowercased(value) in (None, "never", "none") else parse_duration(value)


def _format_lifetime(value: timedelta | None) -> str:
    return "never" if value is None else format_duration(value)


class Rate(NamedTuple):
    """A number of runs in a span of time, which a file writes as `10/1m`."""

    runs: int
    per: timedelta

    def __str__(self) -> str:
        return f"{self.runs}/{format_duration(self.per)}"


def parse_rate(value: object) -> Rate:
    runs, _, per = (part.strip() for part in str(value).partition("/"))
    if not (runs.isascii() and runs.isdigit() and per):
        raise ValueError(f'{value!r} is not a rate; write it like "10/1m" or "200/1d"')
    if not (span := parse_duration(per if per[0].isdigit() else f"1{per}")):
        raise ValueError("a rate's period must be longer than 0")
    return Rate(int(runs), span)


def _reference(value: object) -> object:
    if isinstance(value, str | dict) or callable(value):
        return value
    if isinstance(value, Path):
        return str(value)
    raise ValueError("must be a name in quotes")


def is_model_object(value: object) -> bool:
    """Whether it is a pydantic-ai `Model`. Nobody can have made one without importing that module."""
    return (models := sys.modules.get("pydantic_ai.models")) is not None and isinstance(value, models.Model)


def _model_source(value: object) -> object:
    return value if is_model_object(value) else _reference(value)


def name_of(value: Any) -> object:
    """A reference as it would be written in the file."""
    if is_model_object(value):
        return f"{value.system}:{value.model_name}"
    if not callable(value):
        return value
    named = value if hasattr(value, "__qualname__") else type(value)
    # A file is loaded under a name that depends on what else the process has loaded.
    return f"{_LOADED_FILE.sub(_AS_FILE, named.__module__)}:{named.__qualname__}"


_AS_TEXT = PlainSerializer(name_of, when_used="json")

Name = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$", max_length=64)]
listed = BeforeValidator(_listed)
Names = Annotated[list[str], listed]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Count = Annotated[int, Field(strict=True, ge=1)]
Usd = Annotated[Decimal, Field(ge=0, le=10**9)]
lowercased = BeforeValidator(_lowercased)
RungName = Annotated[Rung, lowercased]
Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration, json_schema_input_type=str),
    PlainSerializer(format_duration, when_used="json"),
]
Lifetime = Annotated[
    timedelta | None,
    PlainValidator(_lifetime, json_schema_input_type=str),
    PlainSerializer(_format_lifetime, when_used="json"),
]
RateSetting = Annotated[Rate, PlainValidator(parse_rate, json_schema_input_type=str), PlainSerializer(str)]
Code = Annotated[str | Callable[..., Any], PlainValidator(_reference, json_schema_input_type=str), _AS_TEXT]
ModelSource = Annotated[
    str | Callable[..., Any] | object, PlainValidator(_model_source, json_schema_input_type=str), _AS_TEXT
]
ContractSource = Annotated[
    str | dict[str, Any] | type[BaseModel],
    PlainValidator(_reference, json_schema_input_type=str | dict[str, Any]),
    _AS_TEXT,
]
