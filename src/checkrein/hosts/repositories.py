"""Under the user's own policy: which repository a session works in, and the harness that guards that one."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from checkrein.config import Config
from checkrein.config.project import included_by
from checkrein.files.code import Sources
from checkrein.files.config import FILE_NAME, blame
from checkrein.files.git import top_of
from checkrein.files.user_policy import Trust
from checkrein.flows.guard import layers
from checkrein.flows.guard.flow import GuardFlow
from checkrein.flows.project import Project
from checkrein.gates.kinds import load_gates
from checkrein.harness import Harness, harness_of, project_of

MOST_LOADED = 8
UNTRUSTED = "This repository's own gates do not run until you have read its checkrein.toml and run: checkrein trust"


class Guarded(NamedTuple):
    """One repository's harness, and the files that it was loaded from."""

    harness: Harness
    note: str
    """For the person, at the start of a session."""
    stamps: dict[Path, object]


class Repositories:
    """Gives each repository a harness of its own, on the user's journal. Its methods block."""

    def __init__(self, user: Harness, only: Path | None = None) -> None:
        """`only` is the repository of a wrapped agent. It is loaded once, before the agent can write anything."""
        self._user, self._only = project_of(user), only
        self._loaded: dict[Path, Guarded] = {}
        self.retired: list[Harness] = []
        """Those that have been replaced, for the owner to close."""

    def root_of(self, session: list[str], folder: str) -> Path:
        """A session keeps its repository while it is inside that one or in none, so a `cd` sheds no rule."""
        if self._only:
            return self._only
        here = Path(os.path.realpath(folder))
        note = self._user.kernel.folder / "sessions" / sha256(repr(session).encode()).hexdigest()
        top = top_of(here)
        with suppress(FileNotFoundError):
            first = Path(os.fsdecode(note.read_bytes()))
            return first if top is None or (here.is_relative_to(first) and top_of(first) == first) else top
        note.parent.mkdir(mode=0o700, exist_ok=True)
        (draft := note.with_suffix(f".{os.getpid()}")).write_bytes(os.fsencode(top or here))
        draft.replace(note)
        return top or here

    def guarded(self, root: Path) -> Guarded:
        """Raises ConfigError for a repository whose file is broken, since its rules cannot be known."""
        known = self._loaded.get(root)
        if known is None or (not self._only and any(_stamp(path) != stamp for path, stamp in known.stamps.items())):
            if known or len(self._loaded) >= MOST_LOADED:
                self.retired.append(self._loaded.pop(root if known else next(iter(self._loaded))).harness)
            self._loaded[root] = self._load(root)
        return self._loaded[root]

    def retire_all(self) -> None:
        self.retired += (guarded.harness for guarded in self._loaded.values())
        self._loaded.clear()

    def _load(self, root: Path) -> Guarded:
        kernel, file = self._user.kernel, root / FILE_NAME
        trust = Trust(kernel.folder, file)
        stamps: dict[Path, object] = {path: _stamp(path) for path in (file, trust.record)}
        theirs, trusted, wants_trust = Config(root=root), False, False
        if file.is_file() and file.resolve() != Path(str(kernel.config.file)).resolve():
            theirs, wants_trust = layers.read_theirs(file, trusted=(trusted := trust.holds()))
        with blame(file):
            config = layers.with_rules(kernel.config, theirs, trusted=trusted)
            project, sources = Project(config, kernel.clock, None), Sources(root)
            theirs = layers.gates_of(theirs, config)
            gates = {**project.gates, **load_gates(theirs, sources)}
        guard = config.guard.model_copy(update={"verify": [*config.guard.verify, *theirs.guard.verify]})
        config = config.model_copy(update={"guard": guard, "gates": config.gates | theirs.gates})
        own = {file, *sources.files, *sources.links, *(found.files if (found := included_by(theirs)) else ())}
        project.sources.files |= own
        for _, module in sources.imported():
            project.sources.add_module(module)
        # Their globs stay a list of their own, in which a `!` cannot free what the user protects.
        project.guard = GuardFlow(config, project.sources, gates, root, also_protect=theirs.guard.protect)
        return Guarded(harness_of(project), UNTRUSTED * wants_trust, {path: _stamp(path) for path in own} | stamps)


def _stamp(path: Path) -> object:
    with suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None
