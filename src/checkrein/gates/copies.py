"""A throwaway copy of a project, and the defect that is put into it."""

import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

from checkrein.config import Defect
from checkrein.core.values import quote
from checkrein.files.documents import read_text
from checkrein.files.environment import inheritable
from checkrein.files.globs import UNSEARCHED

PREFIX = "checkrein-proof-"
MOST_BYTES = 4 * 2**30
_LINKED = (".venv", "node_modules")
_LINE_END = r"(?:\r\n|\r|\n)"


class NotTried(Exception):
    """The copy could not be made as asked, so nothing was learnt about the gate."""


def copy_project(root: Path, copy: Path) -> None:
    """Only installed packages are shared with the project. Nothing else in the copy leads back to it."""
    root, size = root.resolve(), 0
    try:
        for source, target in _lay_out(root, copy, root, copy, (root,)):
            if (size := size + source.stat().st_size) > MOST_BYTES:
                raise NotTried(f"the project holds more than the {MOST_BYTES >> 30} GiB that a proof copies")
            shutil.copy2(source, target)
    except OSError as error:
        raise NotTried(f"the project cannot be copied: {error.filename}: {error.strerror}") from None


def _lay_out(folder: Path, into: Path, root: Path, copy: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, Path]]:
    """Makes the folders and the links, and yields the files to copy."""
    into.mkdir()
    for source in folder.iterdir():
        target, real = into / source.name, Path(os.path.realpath(source)) if source.is_symlink() else source
        if source.name in _LINKED or os.path.isfile(source / "pyvenv.cfg"):
            target.symlink_to(real)
        elif source.name in UNSEARCHED or source.name.startswith(PREFIX):
            continue
        elif real != source and real.is_relative_to(root):
            target.symlink_to(copy / real.relative_to(root))
        # What a link to the outside holds is copied, or a build could publish the defect through it.
        elif real.is_file():
            yield real, target
        elif real.is_dir() and not any(seen.is_relative_to(real) for seen in above):
            yield from _lay_out(real, target, root, copy, (*above, real))


def put_in(defect: Defect, copy: Path) -> None:
    """`copy` has no link in its own path."""
    try:
        if defect.file:
            _edit(defect, Path(os.path.normpath(copy / defect.file.replace("\\", "/"))), copy)
        else:
            _patch(read_text(copy / str(defect.patch).replace("\\", "/")), copy)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise NotTried(f"it does not apply: {defect.file or defect.patch}: {cause}") from None


def _edit(defect: Defect, path: Path, copy: Path) -> None:
    if not path.is_relative_to(copy):
        raise ValueError("it lies outside the project")
    if Path(os.path.realpath(path)) != path:
        raise ValueError("it is reached through a link; name the file itself")
    if defect.delete:
        return path.unlink()
    old = None if defect.write is not None and not path.exists() else path.read_bytes().decode(errors="surrogateescape")
    new = _changed(old or "", defect)
    if new == old:
        raise ValueError("it changes nothing")
    path.parent.mkdir(parents=True, exist_ok=True)
    if old is not None:
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
    path.write_bytes(new.encode(errors="surrogateescape"))
    return None


def _changed(text: str, defect: Defect) -> str:
    if defect.write is not None:
        return defect.write
    end = first[0] if (first := re.search(_LINE_END, text)) else "\n"
    added = re.sub(_LINE_END, end, defect.append or defect.replace or "")
    if defect.find is None:
        return text + end * bool(added and text and text[-1] not in "\r\n") + added
    if not (found := re.search(_LINE_END.join(map(re.escape, re.split(_LINE_END, defect.find))), text)):
        raise ValueError(f"it does not hold {quote(defect.find)}")
    return text[: found.start()] + added + text[found.end() :]


def _patch(diff: str, copy: Path) -> None:
    """Git refuses a path that leaves the folder or goes through a link."""
    if not shutil.which("git"):
        raise ValueError("a patch needs git, which is not installed")
    strip = "-p1" if re.search(r'^(--- "?a/|\+\+\+ "?b/|diff --git "?a/)', diff, re.MULTILINE) else "-p0"
    # A commit hook's variables, or a repository above the copy, would turn git to other files.
    env = {name: value for name, value in inheritable().items() if not name.startswith("GIT_")}
    applied = subprocess.run(
        ["git", "apply", strip, "--ignore-whitespace", "--whitespace=nowarn"],
        input=diff.removesuffix("\n").encode() + b"\n",
        cwd=copy,
        env=env | {"GIT_CEILING_DIRECTORIES": str(copy.parent)},
        capture_output=True,
        timeout=60,
    )
    if applied.returncode:
        raise ValueError("; ".join(applied.stderr.decode(errors="replace").replace("error: ", "").splitlines()))
