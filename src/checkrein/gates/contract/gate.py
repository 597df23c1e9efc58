"""The contract gate: what it reads, and when its result may be kept."""

import inspect
import posixpath
import re
from functools import partial
from pathlib import Path

from checkrein.config import Defect
from checkrein.config.gates import ContractGateConfig
from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError
from checkrein.core.findings import GateBroken, Outcome
from checkrein.core.schemas import check_path
from checkrein.core.values import plural
from checkrein.files.code import Sources
from checkrein.files.globs import Globs, digests
from checkrein.gates.contract.defects import Deriver
from checkrein.gates.contract.inspection import Inspection
from checkrein.gates.contract.vocabulary import Vocabulary
from checkrein.gates.gate import Gate, GateContext, GateCost
from checkrein.kernel.progress import progress
from checkrein.kernel.threads import call_blocking

BATCH = 2000
"""A thread cannot be cancelled, so a timeout takes hold between batches."""


class ContractGate(Gate[ContractGateConfig]):
    """Checks data files and front matter against a schema, vocabularies and unique fields."""

    cost = GateCost.READING
    safe_on_agent_work = True

    def __init__(self, name: str, config: ContractGateConfig, sources: Sources) -> None:
        super().__init__(name, config, sources)
        source, self._root = config.contract, sources.root
        self._loaded = None if source is None else sources.contract(source)
        self._schema_file = source if isinstance(source, str) and ":" not in source else None
        self._own = [posixpath.normpath(file) for file in (self._schema_file, *config.vocabulary.values()) if file]
        # A model's validators are not in its schema, and it is the code that was loaded that runs.
        model = self._loaded.model if self._loaded else None
        code = [str(file) for file in sorted(sources.files) if file.suffix == ".py"]
        if module := getattr(inspect.getmodule(model), "__file__", None):
            code.append(module)
        self._code = list(digests(Path(), code).values()) if model else []

    def inputs(self) -> list[list[str]]:
        own = [[re.sub(r"[*?\[{]", r"[\g<0>]", f"./{file}" if file[0] == "!" else file)] for file in self._own]
        return [self.config.files, *own, *super().inputs()]

    def definition(self) -> object:
        return [self._loaded.schema, self._code] if self._loaded and not self._schema_file else None

    def readiness(self) -> str:
        self._vocabularies(self._root)
        return super().readiness()

    async def check(self, context: GateContext) -> Outcome:
        root = context.root
        if not (names := await call_blocking(partial(self._files, root))):
            raise GateBroken(f"no file matches {', '.join(self.config.files)}")
        inspection = await call_blocking(
            lambda: Inspection(root, self._contract(root), self._vocabularies(root), self.config.unique)
        )
        for start in range(0, len(names), BATCH):
            if start:
                progress(f"{self.name}: {start:,} of {len(names):,} files")
            await call_blocking(partial(inspection.take, names[start : start + BATCH]))
        for field in () if inspection.findings else sorted(inspection.unseen):
            _require_declared(field, inspection.contract)
        return Outcome(inspection.findings, plural(len(names), "file"))

    def defects(self, root: Path) -> list[Defect]:
        deriver, contract = Deriver(root, self._files(root)), self._contract(root)
        derived = list(deriver.from_schema(contract.schema)) if contract else []
        for field, vocabulary in self._vocabularies(root).items():
            derived += deriver.from_vocabulary(field, vocabulary)
        for field in self.config.unique:
            derived += deriver.from_unique(field, Globs(self.config.files))
        return [*self.config.defects, *{defect.name: defect for defect in derived}.values()]

    def _files(self, root: Path) -> list[str]:
        return [name for name in Globs(self.config.files).files(root) if name not in self._own]

    def _contract(self, root: Path) -> Contract | None:
        """A schema file is read afresh, as its bytes are among the inputs that the result is kept under."""
        contract = Sources(root).contract(self._schema_file) if self._schema_file else self._loaded
        # A site publishes the file's own spelling, so `News` must not pass for `news`.
        return None if contract is None else Contract(contract.model or contract.schema, exact=True)

    def _vocabularies(self, root: Path) -> dict[str, Vocabulary]:
        return {field: Vocabulary(root, file) for field, file in self.config.vocabulary.items()}


def _require_declared(field: str, contract: Contract | None) -> None:
    """A misspelt field would be checked in no file, and pass for ever."""
    problem = check_path(contract.schema, field) if contract and contract.fields else "check its spelling"
    if problem:
        raise ConfigError(f'no file has the field "{field}": {problem}')
