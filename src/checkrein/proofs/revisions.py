"""The project as it was: from another file, or from a git revision."""

import io
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from checkrein.core.errors import InputError
from checkrein.files import git
from checkrein.files.config import file_of
from checkrein.flows.project import Project


@contextmanager
def earlier(project: Project, old: str | Path, load: Callable[[Path], Project]) -> Iterator[Project]:
    """A revision brings its own schemas, included files and code, and that code is imported."""
    if file_of(Path(old)).is_file():
        yield load(Path(old))
        return
    file = project.kernel.config.file
    if file is None or (top := git.top_of(file.parent)) is None:
        raise InputError(f"there is no file {str(old)!r}, and the configuration is in no git repository")
    if file.suffix == ".py":
        raise InputError("for a configuration in Python, check the revision out and name it as file.py:name")
    try:
        archive = git.archive(top, str(old))
    except git.GitError as error:
        raise InputError(f"{str(old)!r} is neither a file nor a revision ({error})") from None
    with tempfile.TemporaryDirectory(prefix="checkrein-old-") as folder:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, [one for one in files if one.isfile() or one.isdir()], filter="data")
        if not (was := Path(folder, file.relative_to(top))).is_file():
            raise InputError(f"{old} has no {file.relative_to(top)}")
        yield load(was)
