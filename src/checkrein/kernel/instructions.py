"""What a flow tells its model: a fixed text, or what a function of the project's writes for the run."""

from checkrein.config import FlowConfig, name_of
from checkrein.config.instructions import function_in
from checkrein.core.contracts import Contract
from checkrein.core.status import Stop
from checkrein.core.values import to_text, to_value
from checkrein.files.code import Sources
from checkrein.kernel.effects import log_failure
from checkrein.kernel.functions import load_function
from checkrein.kernel.run import Run


class Instructions:
    """The instructions of one decision, capability or agent."""

    def __init__(self, config: FlowConfig, where: str, sources: Sources, input: Contract | None) -> None:
        given, self._input = config.instructions, input
        source = function_in(given)
        self._function = load_function(sources, f"{where}.instructions", source, "input", at_least=0)
        self.text = f"Whatever {name_of(source)} writes for the run." if source else str(given)
        """For the manifest."""
        self.read_input = bool(self._function and self._function.slots)
        """Whether any field of the input can reach the model by way of them."""

    async def for_run(self, run: Run) -> str | Stop:
        """A process that only records a person's answer asks no model, and so calls no function."""
        if self._function is None or not run.live:
            return self.text
        try:
            given = run.state.started.input
            value = self._input.build(given) if self._input else to_value(given)
            text = await self._function.call(run.context("instructions"), value)
            if not isinstance(text, str) or not text.strip():
                raise TypeError("it must return some text")
        except Exception as error:
            log_failure(run, error)
            reason = f"{self._function.name} wrote no instructions: {type(error).__name__}: {to_text(error)}"
            return Stop("failed", reason, cause="instructions")
        return str(run.kernel.secrets.scrub(to_text(text).strip()))
