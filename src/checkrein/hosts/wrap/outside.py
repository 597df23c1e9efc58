"""What a wrapped agent sees around its project: the system, the user's tools, and a home of its own."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from checkrein.core.errors import ConfigError
from checkrein.files.git import setting
from checkrein.hosts.wrap.presets import Preset
from checkrein.sandbox import interpreter

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store"
_OF_ETC = (
    "alternatives ld.so.cache localtime passwd group hosts nsswitch.conf mime.types os-release profile bash.bashrc "
    "inputrc terminfo fonts gitconfig claude-code codex gemini-cli"
)
_CREDENTIALS = (
    ".ssh .aws .azure .gnupg .kube .docker .netrc .npmrc .pypirc .pgpass .git-credentials .password-store .vault-token "
    ".config/gh .config/gcloud .config/op .config/git/credentials .cargo/credentials .cargo/credentials.toml "
    ".gem/credentials .terraform.d .local/share/keyrings"
)


class Mount(NamedTuple):
    """A place inside the sandbox, and bubblewrap's arguments for it."""

    place: Path
    words: tuple[str, ...]

    @classmethod
    def of(cls, place: Path, source: Path | None = None, *, writable: bool = False) -> "Mount":
        return cls(place, ("--bind" if writable else "--ro-bind", str(source or place), str(place)))

    @classmethod
    def hiding(cls, place: Path) -> "Mount":
        if place.is_dir():
            return cls(place, ("--tmpfs", str(place), "--remount-ro", str(place)))
        return cls.of(place, Path(os.devnull))


def system() -> Iterator[Mount]:
    for path in map(Path, _SYSTEM.split()):
        if path.is_symlink():
            yield Mount(path, ("--symlink", str(path.readlink()), str(path)))
        elif path.exists():
            yield Mount.of(path)
    yield from (Mount.of(path) for name in _OF_ETC.split() if (path := Path("/etc", name)).exists())


def credentials() -> list[Path]:
    """The usual places. They are hidden even where `sandbox.read` shows a folder around them."""
    return [path.resolve() for name in _CREDENTIALS.split() if (path := Path.home() / name).exists()]


def tools(program: str, root: Path) -> list[Path]:
    """The installations of Checkrein, of the program and of what is on PATH. None holds the home or the project."""
    places = [Path(__file__).parents[2], Path(sys.prefix), *interpreter.folders(Path(sys.executable))]
    for folder in (Path(path) for path in os.get_exec_path() if os.path.isabs(path)):
        is_a_prefix = folder.parent.name != ".local" and any((folder.parent / n).is_dir() for n in ("lib", "versions"))
        places += [folder, *([folder.parent] if is_a_prefix else ())]
    for file in (Path(found) for name in (program, sys.argv[0]) if (found := shutil.which(name))):
        real = file.resolve()
        places += [real, *(above for above in real.parents if above.name == "node_modules")]
        places += [real.parent] * (real.parent != file.parent)
    wide, system_folders = (Path.home().resolve(), root, Path("/tmp")), list(map(Path, _SYSTEM.split()))
    outermost = {
        spelling
        for place in places
        for spelling in (place, place.resolve())
        if place.exists() and not any(folder.is_relative_to(place.resolve()) for folder in wide)
        if not any(map(spelling.is_relative_to, system_folders))
    }
    return sorted(place for place in outermost if outermost.isdisjoint(place.parents))


def own_home(folder: Path, preset: Preset) -> Iterator[Mount]:
    """It stands in for the real home, so nothing that the agent writes there runs outside. It outlasts the sandbox."""
    real, own = Path.home(), folder / "home"
    if not own.exists():
        _furnish(own, real, preset)
    yield Mount.of(real, own, writable=True)
    # A mount cannot be renamed, so the settings cannot be swapped by moving the folder that holds them.
    for name in sorted({os.path.dirname(name) for name in preset.settings}):
        require_no_link(own, name)
        (own / name).mkdir(exist_ok=True)
        yield Mount.of(real / name, own / name, writable=True)
    for name in preset.settings:
        (empty := folder / f"empty{Path(name).suffix}").write_text("{}" * name.endswith(".json"))
        yield Mount.of(real / name, real / name if (real / name).exists() else empty)
    for name in (*preset.shown, *preset.sign_in, ".config/git/ignore"):
        if (real / name).exists():
            yield Mount.of(real / name, writable=name in preset.sign_in)


def require_no_link(own: Path, name: str | Path) -> None:
    """Bubblewrap makes the places that it mounts on, and would follow a link that an earlier session left."""
    for step in (Path(name), *Path(name).parents):
        if (own / step).is_symlink():
            raise ConfigError(f"{own / step} is a link, which a wrapped agent may have made; remove it")


def _furnish(own: Path, real: Path, preset: Preset) -> None:
    own.mkdir(mode=0o700, parents=True)
    for name in preset.copied:
        with suppress(FileNotFoundError):
            (own / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(real / name, own / name)
    # The user's own file can hold tokens and name programs, so only who they are is carried over.
    who = "".join(f'\t{key} = "{value}"\n' for key in ("name", "email") if (value := setting(f"user.{key}")))
    (own / ".gitconfig").write_text(f"[user]\n{who}")
