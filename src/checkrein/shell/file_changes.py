"""What a command would do to which paths, so that rules can ask whether work would be lost."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple, get_args

from checkrein.shell.arguments import sort_out, subcommand_at

Action = Literal["delete", "overwrite", "edit", "move", "restore", "stage"]
ACTIONS = get_args(Action)
ANY_DEPTH = "/**/"
"""Stands between the folder that `find` searches and the name that it looks for."""
_DELETE = ("rm", "unlink", "shred", "srm", "rimraf", "del", "del-cli")
_NAME_TESTS = ("-name", "-iname")


class Change(NamedTuple):
    """A path or a glob as the line has it, and what would be done to it."""

    action: Action
    path: str


def changed_by(program: str, args: list[str], written: Sequence[str]) -> Iterator[Change]:
    """`written` has the paths that the command is known to write."""
    _, options, operands = sort_out(program, args)
    match program:
        case _ if program in _DELETE:
            yield from (Change("delete", path) for path in operands)
        case "find" if "-delete" in args:
            yield from (Change("delete", path) for path in found_by(args))
        case "mkdir":
            yield from (Change("edit", path) for path in operands)
        case "git":
            yield from _by_git(args)
        case "rsync" if operands and any(option.startswith("--del") for option in options):
            if {"-n", "--dry-run"}.isdisjoint(options):
                yield Change("delete", operands[-1])
        case "mv" | "cp" if len(operands) > 1:
            sources = operands[:-1] if program == "mv" and written[:1] == operands[-1:] else []
            yield from (Change("delete" if written[0] == "/dev/null" else "move", path) for path in sources)
            if {"-n", "--no-clobber", "-b", "--backup"}.isdisjoint(options):
                yield from (Change("overwrite", path) for path in written if path not in sources)
        case _:
            keeps = program in ("sed", "perl", "chmod", "chown", "touch", "rmdir") or "-a" in options
            yield from (Change("edit" if keeps else "overwrite", path) for path in written)


def found_by(args: list[str]) -> list[str]:
    """Globs for what `find` would list. Tests other than a name only narrow that, and are left aside."""
    args = args[args[:1] in (["-L"], ["-H"], ["-P"], ["-E"]) :]
    starts = list(takewhile(lambda word: word[:1] not in ("-", "(", "!"), args)) or ["."]
    tests = ["", *takewhile(lambda word: word not in ("-delete", "-exec", "-execdir"), args)]
    triples = zip(tests, tests[1:], tests[2:], strict=False)
    names = [name for before, test, name in triples if test in _NAME_TESTS and before not in ("!", "-not")]
    if "-empty" in tests:
        return []
    return [f"{start.rstrip('/')}{ANY_DEPTH}{name}" for start in starts for name in names] or starts


def _by_git(args: list[str]) -> Iterator[Change]:
    at = subcommand_at("git", args)
    folder = posixpath.join("", *(path for option, path in pairwise(args[:at]) if option == "-C"))
    rest = [word for before, word in pairwise(args[at:]) if before not in ("-s", "--source")]
    _, options, paths = sort_out("", rest)
    given = set(options)
    action: Action
    match args[at : at + 1]:
        case ["add" | "stage"] if given.isdisjoint({"-n", "--dry-run", "-u", "--update"}):
            action, paths = "stage", paths or ["."] * bool(given & {"-A", "--all"})
        case ["rm"] if given & {"-f", "--force"} and "--cached" not in given:
            action = "delete"
        case ["restore"] if given.isdisjoint({"--staged", "-S"}) or given & {"--worktree", "-W"}:
            action = "restore"
        case ["checkout"] if given.isdisjoint({"-b", "-B", "--orphan", "--ours", "--theirs"}):
            action, paths = "restore", rest[rest.index("--") + 1 :] if "--" in rest else paths
        case _:
            return
    # `:/` is git's word for the top of the repository.
    yield from (Change(action, posixpath.join(folder, re.sub(r"^:/", "./", path))) for path in paths)
