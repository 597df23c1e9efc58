"""The one folder that uploads come from and downloads go to."""

import re
import shutil
from hashlib import file_digest
from itertools import count
from pathlib import Path

from checkrein.config.tools import ToolError
from checkrein.core.errors import hint

MAX_BYTES = 2**30


def to_upload(folder: Path, name: str) -> Path:
    """Links are followed first. Hidden files stay home, since keys and saved sign-ins are among them."""
    home = folder.resolve()
    try:
        path = (home / name).resolve()
        inside = path.is_relative_to(home) and not any(part[0] == "." for part in path.relative_to(home).parts)
        if inside and path.is_file():
            return path
    except (OSError, ValueError, RuntimeError):
        pass
    names = sorted(path.name for path in home.glob("[!.]*") if path.is_file() and not path.is_symlink())
    raise ToolError(f'The shared folder has no file "{name[:80]}"; {hint(name[:80], names)}.')


def digests(folder: Path, names: list[str]) -> dict[str, str]:
    """Of files to upload, by the name that a site is told."""
    found = {}
    for path in (to_upload(folder, name) for name in names):
        with path.open("rb") as file:
            found[path.name] = file_digest(file, "sha256").hexdigest()
    return found


def keep(folder: Path, suggested: str, source: Path) -> str:
    """Under a plain name that nothing has yet, so that a site replaces no file."""
    if source.stat().st_size > MAX_BYTES:
        raise OSError(f"it is larger than {MAX_BYTES >> 30} GB")
    wanted = Path(re.sub(r"[^\w.-]+", "_", suggested)[-60:].lstrip(".-") or "download")
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        name = wanted.name if number == 1 else f"{wanted.stem}-{number}{wanted.suffix}"
        try:
            with (folder / name).open("xb") as copy, source.open("rb") as original:
                shutil.copyfileobj(original, copy)
        except FileExistsError:
            continue
        break
    return name
