"""Finds shell commands that would use Checkrein itself to approve a call or switch the guard off."""

import re

from checkrein.shell import Command

_LOOKING = re.compile(
    r"(runs|show|approvals|costs|receipts|report|manifest|check|doctor|policy|audit (verify|checkpoint))( .*)?",
    re.DOTALL,
)
"""Whatever else the command line learns to do needs a person until it is listed here."""
_OURS = re.compile(r"(?:.*/|-m)?checkrein(?:-hook|\.exe|(?:\.\w+)+|/__main__\.py|[\[@=<>~].*)?", re.IGNORECASE)
_LAUNCHER = re.compile(r"python[\d.]*|py|pip[\d.]*|uvx?|pipx|pipenv|poetry|pdm|hatch|rye|pixi|conda|(?:micro)?mamba")
_NAMES_A_PACKAGE = ("--from", "--with", "--spec", "install", "add", "show", "pytest", "mypy", "ruff")
_FROM_PYTHON = re.compile(
    r"\b(?:import|from)\s+checkrein\b.*\b(?:approve|reject|on|off|token_\w+?)(?:_sync)?\(", re.DOTALL
)


def steers_checkrein(command: Command) -> str | None:
    """Why this command is a person's to run."""
    args = command.args
    if _OURS.fullmatch(command.program):
        return _why(args, command.piped)
    if not _LAUNCHER.fullmatch(command.program):
        return None
    if any(_FROM_PYTHON.search(arg) for arg in args if "checkrein" in arg):
        return "Only a person may answer an approval or use the off switch."
    for place in (place for place, arg in enumerate(args) if _OURS.fullmatch(arg)):
        if {"uninstall", "remove"}.intersection(args[:place]):
            return "Only a person may remove Checkrein."
        if not (place and args[place - 1] in _NAMES_A_PACKAGE):
            return _why(args[place + 1 :], command.piped)
    return None


def _why(args: list[str], piped: bool) -> str | None:
    asks_for_help = args[-1:] in (["--help"], ["--version"]) and all(word.isalpha() for word in args[:-1])
    # A committed manifest is what a reviewer has agreed to.
    only_looks = _LOOKING.fullmatch(" ".join(args)) and "--write" not in args
    if only_looks or asks_for_help or not (args or piped):
        return None
    return f"Only a person may run checkrein {' '.join(args[:1])[:40]}".strip() + "."
