"""The page of every command, from the parser."""

from collections.abc import Iterator

from typer.main import get_command
from typer.testing import CliRunner

from checkrein.cli.app import build_app
from reference.markdown import page_of, table

INTRODUCTION = """
`checkrein COMMAND --help` prints the same, and `checkrein --version` the version. With `--json`, standard output has
one JSON object a line and nothing else. Progress, errors and whatever your own code prints go to standard error.

## Exit codes

| exit | meaning | statuses |
| --- | --- | --- |
| 0 | done | `done`, `suggested`, `undone` |
| 1 | no success | `rejected`, `unverified`, `limit`, `stuck`, `refused`, `expired`, `off`, `cancelled`, `failed` |
| 2 | a wrong command, configuration or input; nothing was done | |
| 3 | not finished | `waiting`, `needs_info`, `running`, `interrupted` |

Over several inputs the exit is the first of 2, 1, 3 and 0 that occurred. A command that only reads exits 0. A journal
that fails gives 1, and Ctrl-C gives 130.

## Common options

These follow any command whose entry does not say otherwise.
"""
COMMON = ("--config", "--json", "--as", "--tenant", "--user")


def output(*words: str) -> str:
    return CliRunner().invoke(build_app(), words, catch_exceptions=False).stdout


def leaves(command=None, words: tuple[str, ...] = ()) -> Iterator[tuple]:
    """Each command with its name, such as `audit verify`."""
    command = command or get_command(build_app())
    if not hasattr(command, "commands"):
        yield " ".join(words), command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, (*words, name))


def page() -> str:
    commands = dict(leaves())
    common = [_row(option) for option in commands["decide"].params if option.opts[0] in COMMON]
    index = " · ".join(f"[{name}](#{name.replace(' ', '-')})" for name in commands)
    entries = [part for name, command in commands.items() for part in _entry(name, command, common)]
    source = "the help texts in src/checkrein/cli/, or scripts/reference/commands.py"
    return page_of("Commands", source, index, INTRODUCTION, table(("option", "meaning"), common), *entries)


def _entry(name: str, command, common: list[tuple[str, str]]) -> Iterator[str]:
    arguments = [_spelling(one) for one in command.params if one.param_type_name == "argument"]
    lacks = [f"`{option}`" for option in COMMON if not any(option in one.opts for one in command.params)]
    yield f"## {name}"
    yield f"`{' '.join(['checkrein', name, *arguments])}`"
    yield " ".join(command.help.split()) + (f" It takes no {' or '.join(lacks)}." if lacks else "")
    yield table(("argument", "meaning"), (row for row in map(_row, command.params) if row not in common))


def _spelling(parameter) -> str:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value
    return ", ".join((*parameter.opts, *parameter.secondary_opts)) + ("" if parameter.is_flag else f" {value}")


def _row(parameter) -> tuple[str, str]:
    notes = [parameter.help]
    if parameter.param_type_name == "option" and parameter.required:
        notes.append("Required.")
    elif parameter.default and parameter.default is not True:
        notes.append(f"By default `{parameter.default}`.")
    return f"`{_spelling(parameter)}`", " ".join(notes)
