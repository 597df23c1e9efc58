"""A shell line, taken apart."""

import posixpath
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from checkrein.shell.arguments import sort_out, tool_of
from checkrein.shell.file_changes import Change
from checkrein.shell.file_readers import read_by

UNSEEN = "{}"
"""Stands for what `xargs` or `find` will fill in."""
_MOST_WORDS = 8
_ONLY_SHOWS = frozenset({"--help", "--dry-run", "--dryrun", "--what-if"})


class Word(NamedTuple):
    """One word of a shell command."""

    text: str
    """With its quotes taken off. An expansion stays as it was written."""
    fixed: bool = True
    """Whether the shell passes on just that text."""
    quoted: bool = False
    """Whether it stays one word, whatever its expansions give."""


@dataclass(frozen=True, slots=True)
class Command:
    """One simple command: a program, its arguments and its redirects."""

    written: str
    """The program as the line names it."""
    args: list[str]
    piped: bool = False
    """Whether it reads what another command prints."""
    redirects: list[str] = field(default_factory=list)
    """The files that its input and output are redirected from and to."""
    folder: str | None = ""
    """Where a `cd` has led, from where the line starts. None if that is not known."""
    fed: bool = False
    """Whether `xargs` or the like adds arguments that the line does not show."""
    inputs: tuple[str, ...] = ()
    """The files that its input is redirected from."""
    runs_output_of: tuple[str, ...] = ()
    """The programs whose output it would run as code."""
    text: str = ""
    """What the line gives it to read, by a here-document or from `echo`."""
    changes: tuple[Change, ...] = ()
    """Their paths are absolute or from where the line starts, unless a `$` or `{}` shows that the place is unknown."""
    piped_from: tuple[str, ...] = ()
    """The programs whose output reaches its input."""
    shown: bool = True
    """Whether what it prints comes back to the agent, and not to a file, a pipe or a substitution."""
    remote: bool = False
    """Whether it runs elsewhere, as after `ssh` or `docker exec`."""

    @property
    def program(self) -> str:
        return self.written.rpartition("/")[2]

    def for_rules(self) -> dict[str, Any]:
        args = [*self.args, *[UNSEEN] * self.fed]
        reads = [*read_by(self.program, args), *self.inputs]
        name, rest = tool_of(self.program, self.args)
        _, options, operands = sort_out(name, rest)
        words = [word for word in operands[:_MOST_WORDS] if len(word.split()) == 1]
        runs = (words[at : at + size] for size in (1, 2, 3) for at in range(len(words) - size + 1))
        return sort_out(self.program, args)._asdict() | {
            "program": self.program,
            "name": name,
            "phrases": [" ".join([name, *run]) for run in runs],
            "dry_run": not _ONLY_SHOWS.isdisjoint(options),
            "piped_from": list(self.piped_from),
            "shown": self.shown,
            "input": self.text,
            "remote": self.remote,
            "args": self.args,
            "piped": self.piped,
            "redirects": self.redirects,
            "reads": [self._from_the_start(path) for path in reads],
            "runs_output_of": list(self.runs_output_of),
        }

    def _from_the_start(self, path: str) -> str:
        return posixpath.normpath(path if path.startswith(("~", "$")) else posixpath.join(self.folder or "", path))


class Write(NamedTuple):
    """A path that a shell line writes to."""

    path: str
    """A path or a glob: absolute, or from where the line starts."""
    deep: bool = False
    """Whether, if it is a folder, all that is in it changes too."""
    if_there: bool = False
    """Whether the word is a path only if there is such a file, as after `git checkout`, where it may be a branch."""


@dataclass(slots=True)
class Line:
    """A parsed shell line: the commands that it runs and the files that it writes."""

    commands: list[Command] = field(default_factory=list)
    """Every simple command. A wrapper such as `env` is there, and so is what it runs."""
    writes: list[Write] = field(default_factory=list)
    unplaced: list[str] = field(default_factory=list)
    """More files that it writes, as it names them, where a variable or an unknown `cd` hides the place."""
    doubt: str | None = None
    """Why it may run more than `commands` has."""

    @property
    def changes(self) -> list[Change]:
        return [change for command in self.commands for change in command.changes]
