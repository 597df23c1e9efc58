"""Saves one tenant's sign-ins: cookies and site storage, in a file that only its owner can read."""

import json
from pathlib import Path
from typing import Any

from checkrein.core.errors import StoreError
from checkrein.files.private import write_private
from checkrein.journal.file_locks import exclusive
from checkrein.kernel.kernel import Kernel

Entries = dict[tuple[str, ...], Any]
_KEYS = {"cookies": ("name", "domain", "path"), "origins": ("origin",)}


class SavedLogins:
    """The file of one tenant's sign-ins, which several browsers may read and change at once."""

    def __init__(self, kernel: Kernel, tenant: str | None) -> None:
        # A tenant's name may be no file name, or differ from another's only by case.
        name = "default" if tenant is None else kernel.journal.blind(f"sign-ins {tenant}")[:32]
        self.path = kernel.folder / "sign-ins" / f"{name}.json"
        self._kernel = kernel
        self._known = _read(self.path)
        """What this browser last had in common with the file."""

    @property
    def state(self) -> Any:
        """As Playwright takes it, or None."""
        return _state(self._known) if self._known else None

    def forget(self) -> None:
        self._known = {}

    def write(self, state: Any, *, fresh: bool) -> None:
        """Save what this browser changed. Only a `fresh` sign-in replaces what another has saved meanwhile."""
        ours, known = _entries(state), self._known
        if not (changed := [key for key in ours | known if ours.get(key) != known.get(key)]):
            return
        self._kernel.journal  # noqa: B018  # It makes the state folder, and keeps git out of it.
        try:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            with exclusive(self.path.with_suffix(".lock")):
                if not (theirs := _read(self.path)) and not fresh:
                    return  # Whoever removed the file meant to sign out.
                theirs |= {key: ours.get(key) for key in changed if fresh or theirs.get(key) == known.get(key)}
                write_private(self.path, json.dumps(_state(theirs)).encode())
        except OSError as error:
            raise StoreError(f"the sign-in cannot be saved in {self.path.parent}: {error.strerror}") from None
        self._known = ours


def _read(path: Path) -> Entries:
    """A file that is missing or damaged costs no more than signing in again."""
    try:
        return _entries(json.loads(path.read_bytes()))
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}


def _entries(state: Any) -> Entries:
    return {(kind, *(entry[name] for name in key)): entry for kind, key in _KEYS.items() for entry in state[kind]}


def _state(entries: Entries) -> dict[str, list[Any]]:
    return {kind: [entry for key, entry in entries.items() if entry and key[0] == kind] for kind in _KEYS}
