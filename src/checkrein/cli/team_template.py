"""Fits the team's template to a project, by replacing the lines that describe the sample."""

import json
from typing import Any

from checkrein.files.project_layout import Layout

_SAMPLE_SOURCES, _SAMPLE_TESTS = "src/**", "tests/**"
_SAMPLE_PROGRAMS = ("python", "pytest")


def fitted(template: str, layout: Layout) -> str:
    settings: dict[str, Any] = {
        "run": layout.test_command,
        "protect": [*layout.tests, *layout.steering],
        "allow_new": layout.new_tests,
        "carry": layout.carry,
        "read": layout.read,
        "env": layout.env,
    }
    lines = []
    for line in template.split("\n"):
        key, _, value = line.partition(" = ")
        if key == "writes":
            line = f"{key} = {_toml(_writes(json.loads(value), layout))}"
        elif key == "commands":
            readers = [program for program in json.loads(value) if program not in _SAMPLE_PROGRAMS]
            line = f"{key} = {_toml([*layout.programs, *readers])}"
        elif key in settings:
            line = f"{key} = {_toml(settings[key])}"
        lines.append(line)
    return "\n".join(lines)


def _writes(globs: list[str], layout: Layout) -> list[str]:
    """Each glob under the sample's folders moves to the project's own."""
    found = []
    for glob in globs:
        if glob in (_SAMPLE_SOURCES, _SAMPLE_TESTS):
            found += layout.sources if glob == _SAMPLE_SOURCES else layout.tests
        elif glob.startswith(_SAMPLE_SOURCES):
            found += [source + glob.removeprefix(_SAMPLE_SOURCES) for source in layout.sources if source.endswith("**")]
        else:
            found.append(glob)
    return found


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f" {name} = {_toml(one)} " for name, one in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
