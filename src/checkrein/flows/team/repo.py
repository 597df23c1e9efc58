"""A demand's own clone of the repository, with a worktree for each task.

Git runs outside the sandbox, on files that agents wrote. So the clone has no configuration, hooks or filters for
those files to call on, and the user's repository is touched only to be read and to be given one new branch.
"""

import asyncio
import os
import re
import shutil
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from checkrein.core.errors import CheckreinError, ConfigError
from checkrein.core.status import RESUMABLE
from checkrein.core.values import to_text
from checkrein.files.environment import inheritable
from checkrein.flows.team.events import ChangedFile
from checkrein.flows.team.kept_files import KeptFiles
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.threads import call_blocking
from checkrein.sandbox import Area

FOLDER = "teams"
_SAFE_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
_ISOLATED = {
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "XDG_CONFIG_HOME": os.devnull,
    **{f"GIT_{who}_NAME": "Checkrein" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "checkrein@localhost" for who in ("AUTHOR", "COMMITTER")},
}
_MARKER = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_INSIDE = Path("/run/git")


async def _git(*words: str | Path, cwd: Path, env: dict[str, str] | None = None, given: str = "", ok: int = 0) -> str:
    """`ok` is the highest exit code that is no error."""
    # Started from a git hook, the inherited variables would point every command at the user's index.
    inherited = {
        name: value for name, value in inheritable().items() if not name.startswith("GIT_") or "CONFIG" in name
    }
    quiet, pipe = [word for setting in _SAFE_SETTINGS for word in ("-c", setting)], asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            "git", *quiet, *words, cwd=cwd, env=inherited | (env or {}), stdin=pipe, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        raise ConfigError(f"git cannot be run in {cwd}: {error.strerror}") from None
    talking = asyncio.ensure_future(process.communicate(os.fsencode(given)))
    try:
        out, err = await asyncio.shield(talking)
    finally:
        # Killed, it would leave its lock files behind.
        await asyncio.wait([talking])
    if not 0 <= (process.returncode or 0) <= ok:
        raise ConfigError(f"git {words[0]} failed: {err.decode(errors='replace').strip()}")
    return os.fsdecode(out)


class StartingPoint(NamedTuple):
    """The commit that is checked out, and where a folder lies in its repository."""

    base: str
    prefix: str


async def starting_point(folder: Path) -> StartingPoint:
    try:
        prefix, base, _ = (await _git("rev-parse", "--show-prefix", "HEAD^{commit}", cwd=folder)).split("\n")
        await _git("cat-file", "-e", f"{base}:{prefix}", cwd=folder)
    except ConfigError as error:
        raise ConfigError(f"a team works on what is committed, and {folder} is in no commit; {error}") from None
    return StartingPoint(base, prefix)


def remove_clone(kernel: Kernel, run: str) -> None:
    """With all its worktrees. It blocks."""
    _delete(kernel.folder.resolve() / FOLDER / run)


async def remove_stale_clones(kernel: Kernel) -> None:
    """The clones of runs that ended while no process was advancing them, as a cancelled one does."""
    for folder in await call_blocking(lambda: list((kernel.folder / FOLDER).glob("*"))):
        with suppress(CheckreinError):
            if (state := (await Run.load(kernel, folder.name)).state).pruned or state.status not in RESUMABLE:
                await call_blocking(partial(_delete, folder))


class Repo:
    """The clone that one team run works in, and the git commands on its worktrees."""

    def __init__(self, kernel: Kernel, run: str, source: str, prefix: str) -> None:
        self._run, self._source, self._prefix = run, (kernel.config.root / source).resolve(), prefix
        self._folder = kernel.folder.resolve() / FOLDER / run
        self._git, self._adding = self._folder / "git", asyncio.Lock()

    def area(self, worktree: str) -> Area:
        """Commands see it where the repository is, so that an editable install finds the task's own code."""
        pointer = {_INSIDE: self._git, self._source / ".git": self._folder / f"{worktree}.git"}
        root = self._folder / worktree / self._prefix
        return Area(root, self._source, {} if self._prefix else pointer, self._kept(worktree).installed())

    def _kept(self, worktree: str) -> KeptFiles:
        return KeptFiles(self._folder / worktree / self._prefix, self._folder / f"{worktree}.kept")

    async def _in(self, worktree: str, *words: str, given: str = "", ok: int = 0, **env: str) -> str:
        tree = self._folder / worktree
        env = _ISOLATED | env | {"GIT_DIR": str(self._git / "worktrees" / worktree), "GIT_WORK_TREE": str(tree)}
        return await _git(*words, cwd=tree, env=env, given=given, ok=ok)

    async def check_out(self, worktree: str, commit: str, *, afresh: bool = True) -> None:
        tree, ready = self._folder / worktree, self._folder / f"{worktree}.git"
        async with self._adding:
            if ready.exists() and not afresh:
                return
            await self._clone()
            await _remove(tree, self._git / "worktrees" / worktree, self._folder / f"{worktree}.kept")
            await _git("worktree", "add", "--quiet", "--detach", tree, commit, cwd=self._git, env=_ISOLATED)
            (tree / self._prefix).mkdir(parents=True, exist_ok=True)
            ready.write_text(f"gitdir: {_INSIDE / 'worktrees' / worktree}\n")

    async def _clone(self) -> None:
        if self._git.exists():
            return
        await _remove(draft := self._folder / "cloning")
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        top = self._source.joinpath(*[".."] * self._prefix.count("/")).resolve()
        await _git("clone", "--quiet", "--bare", "--template=", top, draft, cwd=self._folder)
        (draft / "info").mkdir(exist_ok=True)
        (draft / "info" / "exclude").write_text("__pycache__/\n")
        # With `-diff` in a file of attributes, an agent could hide its change from a judge.
        (draft / "info" / "attributes").write_text("* !diff\n")
        draft.rename(self._git)

    async def untracked(self, worktree: str, *which: str) -> list[str]:
        """By their names in the team's folder. Without options, the files that git does not ignore."""
        listed = await self._in(worktree, "ls-files", "--others", "-z", *(which or ["--exclude-standard"]))
        return [path.removeprefix(self._prefix) for path in listed.split("\0")[:-1] if path.startswith(self._prefix)]

    async def keep_ignored(self, worktree: str, *, mount: bool) -> None:
        """From now on, what git ignores here outlasts each cleaning. Every other change is undone."""
        await self._make_safe(worktree)
        kept = self._kept(worktree)
        if mount:
            await call_blocking(partial(kept.move_installed, await self.untracked(worktree, "--directory")))
        await self._in(worktree, "checkout-index", "--all", "--force", "--index")
        await call_blocking(partial(kept.save, await self.untracked(worktree, "--ignored", "--exclude-standard")))
        await self._tidy(worktree)

    async def first_of(self, commit: str, names: Sequence[str]) -> tuple[str, str] | None:
        """The name and the text of the first of these files that the commit has, in the team's folder or at the top."""
        paths = list(dict.fromkeys(folder + name for folder in (self._prefix, "") for name in names))
        asked = "".join(f"{commit}:{path}\n" for path in paths)
        found = await self._bare("cat-file", "--batch-check", "--follow-symlinks", given=asked)
        # A link that leads nowhere is answered in two lines, so the name is not told by the line's place.
        if (blob := re.search(r"^([0-9a-f]{40,64}) blob ", found, re.MULTILINE)) is None:
            return None
        path = next(path for path in paths if f"{commit}:{path} missing" not in found)
        return path, to_text(await self._bare("cat-file", "blob", blob[1]))

    async def _bare(self, *words: str, given: str = "") -> str:
        return await _git(*words, cwd=self._git, env=_ISOLATED, given=given)

    async def stage(self, worktree: str, base: str, may_write: Callable[[str], bool]) -> tuple[list[str], list[str]]:
        """Make the index and the files the same. Returns what has changed, and what had to be put back."""
        await self._make_safe(worktree)
        await self._in(worktree, "add", "--all")
        listed = await self._in(worktree, "diff", "--cached", "--name-only", "--no-renames", "-z", base)
        changed = {path: path.removeprefix(self._prefix) for path in listed.split("\0")[:-1]}
        strays = [path for path, inside in changed.items() if not (path.startswith(self._prefix) and may_write(inside))]
        if strays:
            from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
            await self._in(worktree, "reset", "--quiet", *from_input, base, given="\0".join(strays))
        await self._tidy(worktree)
        return list(changed.values()), [changed[path] for path in strays]

    def mark_for_gates(self, worktree: str) -> None:
        """The mark outlasts a killed process, so what the gates leave is never taken for the agent's work."""
        (self._folder / f"{worktree}.lent").touch()

    async def clean_after_gates(self, worktree: str) -> None:
        if (mark := self._folder / f"{worktree}.lent").exists():
            await self._make_safe(worktree)
            await self._tidy(worktree)
            mark.unlink()

    async def diff(self, worktree: str, base: str) -> str:
        """Of what is staged."""
        return to_text(await self._in(worktree, "diff", "--cached", f"--relative={self._prefix}", base))

    async def changes(self, base: str, commit: str) -> tuple[list[ChangedFile], str]:
        """The files in which two commits differ, and the diff."""
        between = ("-c", "core.quotePath=false", "diff", f"--relative={self._prefix}", base, commit)
        rows = (
            row.split("\t", 2) for row in (await self._bare(*between, "--numstat", "--no-renames", "-z")).split("\0")
        )
        files = [ChangedFile(path=to_text(row[2]), added=row[0], removed=row[1]) for row in rows if row[0]]
        return files, to_text(await self._bare(*between))

    async def _make_safe(self, worktree: str) -> None:
        await call_blocking(lambda: _remove_hazards(self._folder / worktree))
        # Only the holder of the run's lock works here, so a lock file is a killed process's.
        (self._git / "worktrees" / worktree / "index.lock").unlink(missing_ok=True)

    async def _tidy(self, worktree: str) -> None:
        """Back to what was staged. Ignored files go too, or a gate could pass on one that is never delivered."""
        await self._in(worktree, "clean", "-ffdxq")
        await self._in(worktree, "checkout-index", "--all", "--force", "--index")
        await call_blocking(self._kept(worktree).restore)

    async def unresolved(self, worktree: str, files: Sequence[str]) -> list[str]:
        """Those of these files in which a conflict is still marked."""
        paths = {name: self.area(worktree).root / name for name in files}
        return await call_blocking(lambda: [name for name, path in paths.items() if _has_markers(path)])

    async def commit(self, worktree: str, parents: list[str], title: str, author: str) -> str:
        """Of what was staged, whatever has become of the files since."""
        tree = (await self._in(worktree, "write-tree")).strip()
        message = f"{''.join(filter(str.isprintable, ' '.join(title.split())))}\n\nCheckrein-Run: {self._run}\n"
        words = ["commit-tree", tree, *(word for parent in parents for word in ("-p", parent))]
        return (await self._in(worktree, *words, given=message, GIT_AUTHOR_NAME=f"Checkrein ({author})")).strip()

    async def merge(self, worktree: str, ours: str, theirs: str, title: str) -> tuple[str, list[str]]:
        """The commit, and the files in conflict, which it holds with git's markers in them."""
        await self.check_out(worktree, ours)
        await self._in(worktree, "merge", "--quiet", "--no-ff", "--no-commit", theirs, ok=1)
        unmerged = await self._in(worktree, "diff", "--name-only", "--diff-filter=U", "-z")
        await self._in(worktree, "add", "--all")
        commit = await self.commit(worktree, [ours, theirs], f"Merge: {title}", "merge")
        return commit, [path.removeprefix(self._prefix) for path in unmerged.split("\0")[:-1]]

    async def deliver(self, commit: str, branch: str) -> None:
        """Git refuses to move a branch that is checked out, or that has gained other commits."""
        ref = f"refs/heads/{branch}"
        await self._bare("update-ref", ref, commit)
        only_that = ("--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules")
        await _git("fetch", *only_that, self._git, f"{ref}:{ref}", cwd=self._source)

    async def tip(self, branch: str) -> str | None:
        """Where a branch stands in the user's repository."""
        found = await _git(
            "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}^{{commit}}", cwd=self._source, ok=1
        )
        return found.strip() or None

    async def remove(self) -> None:
        await _remove(self._folder)


def _has_markers(path: Path) -> bool:
    return path.is_file() and _MARKER.search(path.read_bytes()) is not None


async def _remove(*folders: Path) -> None:
    for folder in filter(Path.exists, folders):
        await call_blocking(partial(_delete, folder))


def _delete(folder: Path) -> None:
    """The modes of files are left alone, since the clone's objects are hard links to the user's."""
    for above, folders, _ in os.walk(folder):
        for name in folders:
            with suppress(OSError):
                _restore_access(Path(above, name))
    shutil.rmtree(folder, ignore_errors=True)


def _restore_access(path: Path) -> int:
    """Undo a command's `chmod 0`, which would hide it from git. Returns its mode."""
    mode = path.lstat().st_mode
    if not stat.S_ISLNK(mode) and mode & (needed := 0o700 if stat.S_ISDIR(mode) else 0o600) != needed:
        path.chmod(mode | needed)
    return mode


def _remove_hazards(tree: Path) -> None:
    """Git would go into a repository that an agent made and obey its configuration, and would hang on a named pipe."""
    _restore_access(tree)
    for above, folders, files in os.walk(tree):
        for path in (Path(above, name) for name in (*folders, *files)):
            mode, nested = _restore_access(path), path.name.lower() == ".git" and path != tree / ".git"
            if nested and stat.S_ISDIR(mode):
                _delete(path)
            elif nested or not (stat.S_ISDIR(mode) or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                path.unlink()
