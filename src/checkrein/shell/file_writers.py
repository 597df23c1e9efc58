"""Which of their arguments everyday programs write to."""

import posixpath
import re
from itertools import pairwise

from checkrein.shell.arguments import subcommand_at
from checkrein.shell.limits import LONGEST_PATH
from checkrein.shell.line import Write

_TARGET = re.compile(r"-[abfilnprRsuvD]*t(.*)|--target-directory(?:=(.+))?")
_OUTPUT_OPTIONS = {"curl": r"-[a-zA-Z]*o|--output", "wget": r"-[a-z]*O|--output-document", "sort": r"-o|--output"}


def written_by(program: str, args: list[str]) -> list[Write]:
    if program == "git":
        return _by_git(args)
    ends = args.index("--") if "--" in args else len(args)
    options = [arg for arg in args[:ends] if arg.startswith("-")]
    paths = [arg for arg in args[:ends] if not arg.startswith("-")] + args[ends + 1 :]
    match program:
        case "rm" | "rmdir" | "unlink" | "shred":
            return [Write(path, deep=True) for path in paths]
        case "tee" | "touch":
            return [Write(path) for path in paths]
        case "truncate":
            return [Write(path) for before, path in pairwise(["", *args]) if path[:1] != "-" and before != "-s"]
        case "chmod" | "chown":
            return [Write(path, deep="-R" in options) for path in paths[1:]]
        case "mv" | "cp" | "ln" | "install" | "rsync" if len(paths := _target_last(program, args[:ends], paths)) > 1:
            *sources, to = paths
            into = [
                Write(posixpath.join(to[:LONGEST_PATH], posixpath.basename(source)), deep=True) for source in sources
            ]
            return [Write(to), *into, *(Write(source, deep=True) for source in sources if program == "mv")]
        case "sed" | "perl" if any(
            option.startswith("--in-place") or "i" in option[:4].partition("--")[0] for option in options
        ):
            return [Write(path) for path in [path for path in paths if path][1:]]
        case "dd":
            return [Write(arg.removeprefix("of=")) for arg in args if arg.startswith("of=")]
        case _ if program in _OUTPUT_OPTIONS:
            return [Write(path) for path in _outputs(program, args) if path != "-"]
        case _:
            return []


def _target_last(program: str, args: list[str], paths: list[str]) -> list[str]:
    """An option can name the folder to copy into. To rsync, `-t` means times."""
    for option, following in pairwise([*args, ""]) if program != "rsync" else ():
        if named := _TARGET.fullmatch(option):
            to = named[1] or named[2] or following
            return [*(path for path in paths if path != to), to]
    return paths


def _by_git(args: list[str]) -> list[Write]:
    at = subcommand_at("git", args)
    match args[at:]:
        case ["rm" | "mv" as program, *rest]:
            writes = written_by(program, rest)
        case ["checkout" | "restore" as verb, *rest]:
            first_may_be_a_branch = verb == "checkout" and "--" not in rest
            writes = [Write(path, if_there=first_may_be_a_branch and not n) for n, path in enumerate(_put_back(rest))]
        case _:
            return []
    folder = posixpath.join("", *(path for option, path in pairwise(args[:at]) if option == "-C"))[:LONGEST_PATH]
    return [write._replace(path=posixpath.join(folder, write.path)) for write in writes]


def _put_back(args: list[str]) -> list[str]:
    """The files that are overwritten with another version."""
    given = set(args)
    if given & {"-b", "-B", "--orphan"} or (given & {"--staged", "-S"} and not given & {"--worktree", "-W"}):
        return []
    if "--" in args:
        return args[args.index("--") + 1 :]
    return [word for before, word in pairwise(["", *args]) if word[:1] != "-" and before not in ("-s", "--source")]


def _outputs(program: str, args: list[str]) -> list[str]:
    words = [part for arg in args for part in (arg.split("=", 1) if arg.startswith("--") else [arg])]
    named = [path for option, path in pairwise(words) if re.fullmatch(_OUTPUT_OPTIONS[program], option)]
    if program == "wget":
        keeps_the_name = not named and not any(re.match(r"-[a-z]*[OP]|--spider", arg) for arg in args)
    else:
        keeps_the_name = program == "curl" and any(re.fullmatch(r"-[a-zA-Z]*O[a-zA-Z]*", arg) for arg in args)
    return named + [posixpath.basename(arg) for arg in args if keeps_the_name and "://" in arg]
