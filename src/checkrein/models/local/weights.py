"""Where a `local:` model's weights are, and how they get there."""

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from checkrein.core.errors import ConfigError, needs_extra

_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(.+))?", re.ASCII)
_PART = re.compile(r"-\d{5}(?=-of-\d{5}\.gguf$)")
_NOT_A_MODEL = re.compile(r"mmproj|imatrix\.gguf$", re.IGNORECASE)
_PREFERRED = ("q4_k_m", "q5_k_m", "q4_k_s", "q4_0", "q6_k", "q8_0", "f16")


@dataclass(frozen=True, slots=True)
class Weights:
    """Where a local model's weights are, or will be once they are fetched."""

    path: Path
    """The user's own file, or else an entry in the cache: a converted file or a link to a download."""
    repository: str | None = None
    choice: str | None = None
    """A part of the name of the GGUF file that is wanted from the repository."""


def locate(use: str, root: Path) -> Weights:
    source = use.partition(":")[2].strip()
    path = root / os.path.expanduser(source)
    named = _REPOSITORY.fullmatch(source)
    if os.path.isfile(path) or (source.lower().endswith(".gguf") and not (named and named[2])):
        return Weights(path.absolute())
    if not named:
        raise ConfigError(f"{use!r} names no model; write local:FILE.gguf or local:OWNER/REPOSITORY")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "checkrein" / "models"
    entry = quote(source.lower().replace("/", "--"), safe="")
    return Weights(cache.absolute() / f"{entry}.gguf", named[1], named[2])


def obtain(weights: Weights) -> Path:
    """The GGUF file to load. Only a model that is not yet in the cache uses the network."""
    path = weights.path
    if weights.repository is None:
        if not path.is_file():
            raise ConfigError(
                f"there is no file {path}; mend the path, or write local:OWNER/REPOSITORY:FILE for the hub"
            )
        return path
    if not path.is_file():
        with needs_extra("local"):
            from filelock import FileLock
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            print(f"Fetching {weights.repository}, for this first use only.", file=sys.stderr)
            with FileLock(path.with_suffix(".lock")):
                if not path.is_file():
                    _fetch(weights.repository, weights.choice, path)
        except OSError as error:
            raise ConfigError(
                f"cannot store {weights.repository} ({error}); "
                "make room, or set XDG_CACHE_HOME to a folder that you can write to"
            ) from error
    # One step only: llama.cpp finds the rest of a split model by the name that it has on the hub.
    return path.readlink() if path.is_symlink() else path


def choose(files: Iterable[str], choice: str | None) -> list[str]:
    """The parts of one GGUF model among a repository's files, or nothing where it holds none."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.lower().endswith(".gguf") and not _NOT_A_MODEL.search(file):
            models.setdefault(_PART.sub("", file), []).append(file)
    found = list(models.values())
    if not choice and len(found) < 2:
        return found[0] if found else []
    for word in [choice] if choice else _PREFERRED:
        whole_word = re.compile(rf"(?<![a-z0-9]){re.escape(word)}(?!\w)", re.IGNORECASE)
        matches = [parts for parts in found if parts[0] == word] or [
            parts for parts in found if whole_word.search(parts[0])
        ]
        if len(matches) == 1:
            return matches[0]
    if not found:
        raise ConfigError(f'the repository holds no GGUF file; leave out ":{choice}"')
    names = ", ".join(parts[0] for parts in found)
    raise ConfigError(f"name one of the repository's files, as local:OWNER/REPOSITORY:FILE; it holds {names}")


def _fetch(repository: str, choice: str | None, target: Path) -> None:
    with needs_extra("local"):
        from checkrein.models.local import convert, hub

    files = hub.list_files(repository)
    if parts := choose(files, choice):
        folder = hub.download(repository, parts)
        target.unlink(missing_ok=True)
        target.symlink_to(folder / parts[0])
        return
    tensors = [file for file in files if re.fullmatch(r"model[^/]*\.safetensors", file)]
    if not tensors or not {"config.json", "tokenizer.json"} <= set(files):
        raise ConfigError(f"{repository} holds nothing that can be loaded; name a repository of GGUF files")

    # The caller holds the lock, so one name serves, and a killed conversion leaves no pile of files.
    draft = target.with_suffix(".part")
    folder = hub.download(repository, [file for file in convert.DESCRIPTIONS if file in files])
    try:
        convert.check(folder)
        hub.download(repository, tensors)
        convert.write([folder / file for file in tensors], draft, f"Converting {repository}")
        draft.replace(target)
    except convert.Unsupported as error:
        raise ConfigError(f"cannot convert {repository}: {error}; name a GGUF build of it") from error
    except (ValueError, LookupError, TypeError) as error:
        raise ConfigError(
            f"the download of {repository} is damaged ({error}); delete {folder.parent.parent} and try again"
        ) from error
    finally:
        draft.unlink(missing_ok=True)
