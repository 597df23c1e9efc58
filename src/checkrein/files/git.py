"""Asks git about a working tree that an agent may have written, without reading that repository's configuration.

A configuration can name programs for git to run, as filters and file monitors. So git is given a folder of our own
as the repository, and is only pointed at the real one's files, index and objects.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

SECONDS = 15


class GitError(Exception):
    """Git is missing, failed or took too long."""


def top_of(folder: Path) -> Path | None:
    """The nearest working tree that holds a folder."""
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)


def git_folders(top: Path) -> tuple[Path, Path]:
    """A working tree's own git folder, and the one that it shares with the others of its repository."""
    own = top / ".git"
    with suppress(OSError, ValueError):
        own = top / own.read_text().removeprefix("gitdir:").strip()
    with suppress(OSError, ValueError):
        return own.resolve(), (own / (own / "commondir").read_text().strip()).resolve()
    return own.resolve(), own.resolve()


class Git:
    """Runs git on a working tree, with `folder` as its repository."""

    def __init__(self, folder: Path, tree: Path, variables: Mapping[str, str] | None = None) -> None:
        self.folder, self.tree = folder, tree
        self._variables = {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(tree), **(variables or {})}

    def create(self) -> None:
        """Make the repository. It ignores the files that the real one does."""
        for name in ("objects", "refs", "info"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        if top_of(self.tree) == self.tree:
            with suppress(FileExistsError):
                (self.folder / "info" / "exclude").symlink_to(git_folders(self.tree)[1] / "info" / "exclude")
        (self.folder / "HEAD").write_text("ref: refs/heads/none\n")

    def start(self, *args: str) -> subprocess.Popen[bytes]:
        return _start(["-c", f"core.excludesFile={_users_excludes()}", *args], self.tree, self._variables)

    def run(self, *args: str, given: bytes = b"", seconds: float = SECONDS) -> bytes:
        return output_of(self.start(*args), given, seconds)


def output_of(process: subprocess.Popen[bytes], given: bytes = b"", seconds: float = SECONDS) -> bytes:
    with process:
        try:
            out, err = process.communicate(given, seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            raise GitError(f"git took more than {seconds:g} seconds") from None
    if process.returncode:
        raise GitError(f"git failed: {err.decode(errors='replace').strip()[:300]}")
    return out


def names(output: bytes) -> list[str]:
    """The paths that git listed under `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


class Status(NamedTuple):
    """A working tree's files, from its top. A folder that git does not look into ends in a slash."""

    tracked: list[str]
    changed: list[str]
    """Those that differ from the last commit, staged or not."""
    untracked: list[str]
    ignored: list[str]


def status(top: Path, paths: Sequence[str]) -> Status:
    """Of the files at or under these paths. Raises GitError."""
    with borrowed(top) as git:
        own = git_folders(top)[0]
        # This reads the repository's configuration, and runs nothing that it names.
        with _start(["rev-parse", "-q", "--verify", "HEAD"], top, {"GIT_DIR": str(own)}) as asked:
            head = asked.communicate(timeout=SECONDS)[0].decode().strip()
        if head:
            (git.folder / "HEAD").write_text(f"{head}\n")
        how = ("--porcelain", "-z", "-uall", "--ignored=matching", "--no-renames", "--ignore-submodules=dirty")
        tracked = names(git.run("ls-files", "-z", "--stage", "--", *paths))
        listed = names(git.run("status", *how, "--", *paths))
    # What a submodule holds is known only to a repository whose configuration is not read.
    nested = [line.partition("\t")[2] + "/" for line in tracked if line.startswith("160000")]
    return Status(
        [line.partition("\t")[2] for line in tracked],
        [line[3:] for line in listed if line[:2] not in ("??", "!!", " D", "D ")],
        [*nested, *(line[3:] for line in listed if line[:2] == "??")],
        [line[3:] for line in listed if line[:2] == "!!"],
    )


@contextmanager
def borrowed(top: Path) -> Iterator[Git]:
    """Git on a repository's own index and objects, for reading them."""
    own, shared = git_folders(top)
    variables = {"GIT_INDEX_FILE": str(own / "index"), "GIT_OBJECT_DIRECTORY": str(shared / "objects")}
    with tempfile.TemporaryDirectory(prefix="checkrein-git-") as folder:
        git = Git(Path(folder), top, variables | {"GIT_OPTIONAL_LOCKS": "0"})
        git.create()
        yield git


def _start(args: list[str], folder: Path, variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    plain = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            [_program(folder), *args], cwd=folder, env={**plain, **variables}, stdin=pipe, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from None


@cache
def _program(tree: Path) -> str:
    """Never one that lies in the working tree, as in an active `.venv`."""
    outside = [path for path in os.get_exec_path() if os.path.isabs(path) and not Path(path).is_relative_to(tree)]
    if (program := shutil.which("git", path=os.pathsep.join([*outside, os.defpath]))) is None:
        raise GitError("git is not installed")
    return program


def setting(name: str, top: Path | None = None) -> str:
    """One of the user's git settings, or with `top` of a repository too. Reading a setting runs nothing."""
    return "".join(_config(top, "--get", name)[-1:])


def settings_files(top: Path) -> list[Path]:
    """The files that git takes a repository's configuration from, with those that they include."""
    origins = _config(top, "--list", "--show-origin", "--name-only")[::2]
    return [top / origin.removeprefix("file:") for origin in dict.fromkeys(origins) if origin.startswith("file:")]


def _config(top: Path | None, *args: str) -> list[str]:
    homes = {name: value for name, value in os.environ.items() if name in ("HOME", "XDG_CONFIG_HOME")}
    with suppress(GitError, OSError):
        asked = [_program(top or Path.cwd()), "config", "-z", "--includes", *["--global"] * (top is None), *args]
        return names(subprocess.run(asked, cwd=top, env=homes, capture_output=True, check=False).stdout)
    return []


@cache
def _users_excludes() -> str:
    """The file of patterns that the user ignores in every repository."""
    usual = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", "ignore")
    return os.path.expanduser(setting("core.excludesFile") or usual)


def archive(top: Path, revision: str) -> bytes:
    """The files of a revision, as a tar archive. Raises GitError."""
    asked = ["rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}"]
    tree = output_of(_start(asked, top, {"GIT_DIR": str(git_folders(top)[0])})).decode().strip()
    with borrowed(top) as git:
        # A file that is kept out of releases, or is rewritten for them, is part of the revision as it stands.
        (git.folder / "info" / "attributes").write_text("* -export-ignore -export-subst\n")
        return git.run("archive", "--format=tar", tree)
