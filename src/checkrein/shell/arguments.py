"""A command's arguments, sorted so that a rule need not mind how they are spelt."""

import re
from itertools import takewhile
from typing import NamedTuple

_PYTHON = re.compile(r"python[\d.]*")
_RUNS_A_SCRIPT = re.compile(r"python[\d.]*|php[\d.]*|ruby|node|tsx|ts-node")
_RUN_A_PACKAGE = ("yarn", "pnpm", "bun")
_OF_A_PACKAGE_MANAGER = ("add", "install", "remove", "publish", "unpublish", "deprecate", "npm", "config", "-")
_SEARCHES = "-e --regexp -A -B -C -m --max-count --exclude --exclude-dir"
_BEFORE_THE_SUBCOMMAND = {
    "git": "-C -c --git-dir --work-tree --namespace --config-env --attr-source",
    "npm": "-w -C --workspace --prefix --registry --tag --access --otp --loglevel --userconfig",
    "pnpm": "-C -F --dir --filter --registry --tag --access --otp",
    "yarn": "--cwd --registry",
    "bun": "-F --cwd --filter",
    "cargo": "-C -Z --config --color",
    "docker": "-c -H -l --config --context --host --log-level",
    "gh": "-R --repo",
    "uv": "--directory --project --cache-dir --config-file --color",
    "poetry": "-C -P --directory --project",
    "kubectl": "-n --namespace --context --kubeconfig",
    "helm": "-n --namespace --kube-context",
}
_ANYWHERE = {
    **dict.fromkeys(("grep", "egrep", "fgrep"), _SEARCHES),
    "rg": f"{_SEARCHES} -g --glob -t --type -T --type-not",
    "sed": "-e --expression",
    "awk": "-F -v",
    "scp": "-i -o -P -F",
    "rsync": "-e --exclude",
    "tar": "--exclude",
}
"""Options whose value is the next word."""


class Arguments(NamedTuple):
    """A command's arguments, sorted into its subcommand, its options and its operands."""

    action: str
    options: list[str]
    operands: list[str]


def sort_out(program: str, args: list[str]) -> Arguments:
    if _PYTHON.fullmatch(program) and (place := subcommand_at(program, args)) < len(args) and "-m" in args[:place]:
        program, args = args[place], args[place + 1 :]
    leading, anywhere = (table.get(program, "").split() for table in (_BEFORE_THE_SUBCOMMAND, _ANYWHERE))
    options, operands, rest = list[str](), list[str](), iter(args)
    for arg in rest:
        if arg == "--":
            options.append(arg)
            operands += rest
        elif arg.startswith("-") and arg != "-":
            options += _spellings(arg)
            if arg in anywhere or (arg in leading and not operands):
                next(rest, None)
        elif operands or not (program == "cargo" and arg.startswith("+")):
            operands.append(arg)
    return Arguments(" ".join([program, *operands[:1]]), list(dict.fromkeys(options)), operands)


def tool_of(program: str, args: list[str]) -> tuple[str, list[str]]:
    """The tool that is meant, with its arguments: an interpreter's script or module, or what yarn and the like run."""
    place = subcommand_at(program, args)
    if place < len(args) and (_RUNS_A_SCRIPT.fullmatch(program) or program in _RUN_A_PACKAGE):
        place += args[place] == "run" and program in _RUN_A_PACKAGE and place + 1 < len(args)
        gives_code = not {"-c", "-e", "-r", "-p", "--eval"}.isdisjoint(args[:place]) and program not in _RUN_A_PACKAGE
        if not gives_code and not (program in _RUN_A_PACKAGE and args[place] in _OF_A_PACKAGE_MANAGER):
            return args[place].rpartition("/")[2], args[place + 1 :]
    return program, args


def subcommand_at(program: str, args: list[str]) -> int:
    """The place of the first word after the program's own options. It may be past the end."""
    valued, place = _BEFORE_THE_SUBCOMMAND.get(program, "").split(), 0
    while place < len(args) and args[place].startswith("-"):
        place += 2 if args[place] in valued else 1
    return place


def _spellings(option: str) -> list[str]:
    """`-rf` may be two options or, as `-delete` is, one. Only the program knows, so both are given."""
    name = option.partition("=")[0]
    if name.startswith("--"):
        # An option that is switched off, as in `--dry-run=false`, is not there.
        return [option] if option.lower().endswith(("=false", "=0", "=none")) else [name]
    letters = dict.fromkeys(takewhile(str.isalnum, name[1:]))
    return [name, *(f"-{letter}" for letter in letters)]
