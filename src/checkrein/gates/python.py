"""A gate that is a function of the user's."""

import inspect
import math
from collections.abc import Mapping
from pathlib import Path

from checkrein.config import PythonGateConfig
from checkrein.core.findings import Finding, GateBroken, Outcome
from checkrein.files.code import Sources
from checkrein.files.globs import digests
from checkrein.gates.gate import Gate, GateContext, GateCost
from checkrein.kernel.functions import Function


class PythonGate(Gate[PythonGateConfig]):
    """Calls a function of the user's, which returns problems or a score."""

    cost = GateCost.READING
    safe_on_agent_work = True

    def __init__(self, name: str, config: PythonGateConfig, sources: Sources) -> None:
        super().__init__(name, config, sources)
        self._function = Function(sources.function(config.check), own_thread=True)
        self._function.takes("evidence", at_least=0)
        # Taken now, since it is the code that was loaded that runs, whatever the file says later.
        code = getattr(inspect.unwrap(self._function.function), "__code__", None)
        self._code = list(digests(Path(), [code.co_filename] if code else []).values())

    def definition(self) -> object:
        return self._code

    async def check(self, context: GateContext) -> Outcome:
        config, caller = self.config, context.run.context(f"gate {self.name}")
        returned = [await self._function.call(caller, context.evidence) for _ in range(config.samples)]
        if config.measures:
            if not all(isinstance(n, int | float) and not isinstance(n, bool) and math.isfinite(n) for n in returned):
                raise GateBroken(f"{self._function.name} must return a number each time; no score is no pass")
            outcome = Outcome()
            outcome.measure("the score", list(map(float, returned)), at_least=config.at_least, at_most=config.at_most)
            return outcome
        [problems] = returned
        if not isinstance(problems, list | tuple):
            raise GateBroken(f"{self._function.name} returned {type(problems).__name__}, not a list of problems")
        return Outcome([_finding(problem, context.root) for problem in problems])


def _finding(problem: object, root: Path) -> Finding:
    if not (isinstance(problem, Mapping) and "message" in problem):
        return Finding(str(problem))
    file, line, check = problem.get("file"), problem.get("line"), problem.get("check")
    if file is not None and Path(str(file)).is_relative_to(root):
        file = Path(str(file)).relative_to(root).as_posix()
    return Finding(
        str(problem["message"]),
        None if file is None else str(file),
        line if type(line) is int else None,
        None if check is None else str(check),
    )
