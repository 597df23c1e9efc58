"""A gate that is a shell line: a test runner, a linter, a type checker, or anything that prints a score."""

import math
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from checkrein.config.gates import CommandGateConfig
from checkrein.core.errors import ConfigError
from checkrein.core.findings import Finding, GateBroken, GateResult, Outcome
from checkrein.files.globs import Globs
from checkrein.gates.failed_tests import counts, failed_tests, with_crashes
from checkrein.gates.gate import Gate, GateContext, GateCost
from checkrein.gates.output import OutputReader
from checkrein.gates.processes import search_path
from checkrein.kernel.progress import progress
from checkrein.kernel.threads import call_blocking
from checkrein.sandbox import Finished

_NOT_STARTED = {126: "a program could not be run; make it executable", 127: "a program was not found; install it"}
_SIGNALS = {128 + number: number.name for number in signal.Signals}
_PYTEST_FOUND_NOTHING = 5
_SCORE = re.compile(r"(?:.*[:=]\s*|.*\s)?([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:%|[A-Za-z]+)?")
_NUMBER = re.compile(r"(?<![\w.])[\d.]*\d")
_LINTED = re.compile(r"error\b|[A-Z]+\d+ ")
"""Tells a checker's findings from the warnings in a test runner's output, where one line runs both."""
_EXCEPTION = re.compile(r"^(?:E   |FAILED |[\w.]*(?:Error|Exception)\b)", re.MULTILINE)
"""A sign that the lines with a place in them do not tell the whole story."""
_PLAIN_LINE = re.compile(r"([\w.+-]+)(?: [^;&|\n]*)?")


class CommandGate(Gate[CommandGateConfig]):
    """Runs a shell line, and judges its exit code, its JUnit reports or the score that it prints."""

    cost = GateCost.PROGRAM
    safe_on_agent_work = True

    def readiness(self) -> str:
        # Only the shell can tell what a longer line would start.
        if (plain := _PLAIN_LINE.fullmatch(self.config.run)) and not _shell_finds(plain[1]):
            raise ConfigError(f"the program {plain[1]} was not found; install it, or put it on PATH")
        return f"runs {self.config.run}"

    async def check(self, context: GateContext) -> Outcome:
        reader = OutputReader(context.root, context.scrub, context.sandbox.area.seen_as if context.sandbox else None)
        if self.config.measures:
            return await self._measure(context, reader)
        if self.config.junit:
            return await self._test(context, reader)
        ran = await self._run(context, reader)
        return await call_blocking(lambda: _by_exit(ran, reader))

    async def _run(self, context: GateContext, reader: OutputReader) -> Finished:
        raw = await context.shell(self.config.run)
        ran = await call_blocking(lambda: Finished(raw.code, reader.clean(raw.out), reader.clean(raw.err)))
        if ran.code in _NOT_STARTED:
            raise GateBroken(_with_tail(_NOT_STARTED[ran.code], ran, reader))
        if ran.code in _SIGNALS:
            raise GateBroken(_with_tail(f"it was ended by {_SIGNALS[ran.code]} (exit {ran.code})", ran, reader))
        if ran.code == _PYTEST_FOUND_NOTHING and "pytest" in self.config.run:
            raise GateBroken(_with_tail("no test ran, which is no pass", ran, reader))
        return ran

    async def _test(self, context: GateContext, reader: OutputReader) -> Outcome:
        from checkrein.gates.junit import read_reports

        globs = self.config.junit
        before = await call_blocking(lambda: _stamps(reader.root, globs))
        ran = await self._run(context, reader)
        after = await call_blocking(lambda: _stamps(reader.root, globs))
        if not (fresh := [name for name, stamp in after.items() if stamp != before.get(name)]):
            stale = "; what is there is from an earlier run" * bool(after)
            problem = f"it exited with {ran.code} and did not write {', '.join(globs)}{stale}"
            raise GateBroken(_with_tail(problem, ran, reader))
        tally = await call_blocking(lambda: read_reports(fresh, reader))
        if not tally.passed and not tally.failures:
            raise GateBroken(_with_tail(f"no test ran ({tally}), which is no pass", ran, reader))
        if ran.code and not tally.failures:
            problem = f"no test failed, but it exited with {ran.code}"
            return Outcome([Finding(_with_tail(problem, ran, reader), check="exit")], str(tally))
        if not tally.failures:
            return Outcome(note=str(tally))
        return Outcome(
            await call_blocking(lambda: with_crashes(tally.failures, f"{ran.out}\n{ran.err}", reader)), str(tally)
        )

    async def _measure(self, context: GateContext, reader: OutputReader) -> Outcome:
        config, outcome, scores = self.config, Outcome(), []
        for sample in range(config.samples):
            progress(f"{self.name}: sample {sample + 1} of {config.samples}")
            if (ran := await self._run(context, reader)).code:
                raise GateBroken(_with_tail(f"it exited with {ran.code}; no score is no pass", ran, reader))
            if (score := _score(ran.out)) is None:
                problem = "its last line must hold one number, such as 0.91; no score is no pass"
                raise GateBroken(_with_tail(problem, ran, reader))
            scores.append(score)
        outcome.measure("the score", scores, at_least=config.at_least, at_most=config.at_most, check="score")
        return outcome


def could_not_start(result: GateResult) -> bool:
    """Whether the gate broke because a program is missing, or cannot be run."""
    return result.status == "broken" and any(
        one.message.startswith(tuple(_NOT_STARTED.values())) for one in result.findings
    )


def _shell_finds(word: str) -> bool:
    return word in (".", "cd", "exit", "exec", "command", "eval") or shutil.which(word, path=search_path()) is not None


def _by_exit(ran: Finished, reader: OutputReader) -> Outcome:
    output = f"{ran.out}\n{ran.err}"
    tally = counts(ran.out, reader) or counts(ran.err, reader)
    if not ran.code:
        return Outcome(note=tally)
    found = reader.diagnostics(output)
    if failed := failed_tests(output, reader):
        return Outcome([*failed, *(one for one in found if _LINTED.match(one.message))], tally or f"exit {ran.code}")
    if not found or _EXCEPTION.search(output):
        found.insert(0, Finding(_with_tail(f"it exited with {ran.code}", ran, reader), check="exit"))
    return Outcome(found, f"exit {ran.code}" * any(one.file for one in found))


def _with_tail(problem: str, ran: Finished, reader: OutputReader) -> str:
    return "\n".join(filter(None, (problem, reader.tail(ran.out), reader.tail(ran.err))))


def _score(out: str) -> float | None:
    """A label may go before the number and a unit after it. With two numbers, nobody knows which is meant."""
    last = out.strip().rpartition("\n")[2].rpartition("\r")[2]
    if len(last) > 200 or len(_NUMBER.findall(re.sub(r"(?<=\d)[eE][-+]?\d+", "", last))) != 1:
        return None
    match = _SCORE.fullmatch(last)
    return float(match[1]) if match and math.isfinite(float(match[1])) else None


def _stamps(root: Path, globs: list[str]) -> dict[str, tuple[int, ...]]:
    """Tells a report that was written anew from one left over, without deleting any file of the user's."""
    stamps: dict[str, tuple[int, ...]] = {}
    for name in Globs(globs).files(root):
        with suppress(FileNotFoundError):
            status = os.stat(root / name)
            stamps[name] = status.st_ino, status.st_size, status.st_mtime_ns
    return stamps
