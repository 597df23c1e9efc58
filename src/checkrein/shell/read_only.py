"""Tells the lines that plainly change no file, before which no snapshot is needed."""

from checkrein.shell.arguments import sort_out
from checkrein.shell.line import Command, Line

_PROGRAMS = (
    "cat head tail less ls pwd cd echo printf grep egrep fgrep rg ag wc cut tr diff cmp stat file du df which type "
    "date whoami id uname ps test [ [[ true false : sleep basename dirname realpath readlink jq nl tac column sort "
    "find xargs env time timeout export set"
)
_OF_GIT = "status diff log show blame grep branch rev-parse ls-files describe remote shortlog fetch add push"
_ONLY_READ = frozenset({*_PROGRAMS.split(), *(f"git {verb}" for verb in _OF_GIT.split())})
_WRITES = ("-delete", "-fprint", "-fls", "--output", "--pre")


def only_reads(line: Line) -> bool:
    return not (line.doubt or line.changes) and all(map(_only_reads, line.commands))


def _only_reads(command: Command) -> bool:
    if any(arg.startswith(_WRITES) for arg in command.args):
        return False
    if command.written == "sed":
        return command.args[:1] == ["-n"] and "".join(command.args[1:2]).rstrip("p").replace(",", "").isdigit()
    return command.written in _ONLY_READ or sort_out(command.written, command.args).action in _ONLY_READ
