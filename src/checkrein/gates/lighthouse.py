"""A gate that measures pages of a built site with Lighthouse, in its mobile profile."""

import json
import os
import posixpath
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urljoin, urlsplit

from checkrein.config.lighthouse_gate import LighthouseGateConfig
from checkrein.core.errors import ConfigError, hint
from checkrein.core.findings import Finding, GateBroken, Outcome
from checkrein.core.values import plural
from checkrein.files.chromium import find_chromium
from checkrein.files.code import Sources
from checkrein.files.environment import inheritable
from checkrein.files.globs import digests
from checkrein.gates.gate import Gate, GateContext, GateCost
from checkrein.gates.processes import run_program
from checkrein.gates.static_server import Built, serve
from checkrein.kernel.progress import progress
from checkrein.kernel.threads import call_blocking

Report = dict[str, Any]

_OPTIONS = (
    "--quiet",
    "--output=json",
    "--locale=en-US",
    "--form-factor=mobile",
    "--no-enable-error-reporting",
    "--disable-full-page-screenshot",
    "--skip-audits=screenshot-thumbnails,final-screenshot",
)
_CHROMIUM = ("--headless=new", "--disable-background-networking", "--disable-dev-shm-usage", "--no-pings")
_LOOPBACK_ONLY = ("--no-proxy-server", "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'")


class LighthouseGate(Gate[LighthouseGateConfig]):
    """Serves a built site, and holds the median of each Lighthouse score against its floor."""

    cost = GateCost.TIMING

    def __init__(self, name: str, config: LighthouseGateConfig, sources: Sources) -> None:
        super().__init__(name, config, sources)
        # The program is looked for here, since the copy that a defect goes into may lack node_modules.
        self._home = sources.root

    def inputs(self) -> list[list[str]]:
        return super().inputs() + ([] if self.config.other_hosts else [[self.config.folder]])

    def definition(self) -> object:
        """Another release of Lighthouse scores differently."""
        try:
            program = Path(self._program()).resolve()
            return [digests(program.parent, [program.name, "../package.json"]), find_chromium()]
        except ConfigError:
            return None

    def readiness(self) -> str:
        return f"{self._program()} with {find_chromium()}"

    async def check(self, context: GateContext) -> Outcome:
        config, folder, prefix = self.config, context.root / self.config.folder, urlsplit(self.config.base_url).path
        built = await call_blocking(lambda: Built(folder, prefix))
        files = list(dict.fromkeys(_file_of(page, built) for page in config.pages))
        outcome = Outcome()
        with serve(folder, prefix) as address:
            for file in files:
                page, reports = built.path_of(file), []
                for sample in range(config.samples):
                    progress(f"{self.name}: {page}, sample {sample + 1} of {config.samples}")
                    reports.append(await self._run(urljoin(address, page), page, context))
                self._judge(outcome, page, posixpath.normpath(f"{config.folder}/{file}"), reports)
        pages = plural(len(files), "page")
        outcome.note = f"{pages}, Lighthouse {reports[0]['lighthouseVersion']}, mobile"
        return outcome

    def _program(self) -> str:
        if named := self.config.program:
            if not (found := shutil.which(self._home / named) or shutil.which(named)):
                raise ConfigError(f"program is {named}, which is not a program; give the path of lighthouse")
        else:
            places = [self._home / "node_modules" / ".bin", Path(sys.executable).parent, *os.get_exec_path()]
            if not (found := shutil.which("lighthouse", path=os.pathsep.join(map(str, places)))):
                raise ConfigError("Lighthouse is not installed; run npm install --global lighthouse@12, or set program")
        if not shutil.which("node"):
            raise ConfigError("Lighthouse needs Node 18.16 or newer, and node is not on PATH; install it")
        return os.path.abspath(found)

    async def _run(self, url: str, page: str, context: GateContext) -> Report:
        flags = [*_CHROMIUM, *(() if self.config.other_hosts else _LOOPBACK_ONLY)]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # Chromium refuses to start as root with its sandbox on.
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            path = Path(scratch, "report.json")
            finished = await run_program(
                [self._program(), url, *_OPTIONS, f"--output-path={path}", f"--chrome-flags={' '.join(flags)}"],
                cwd=Path(scratch),
                # With the browser's profile in here, a timeout leaves nothing behind.
                env=inheritable() | {"CHROME_PATH": find_chromium(), "TMPDIR": scratch},
            )
            if finished.code != 0:
                said = context.scrub(finished.err).strip().partition("\n    at ")[0][:1000]
                raise GateBroken(f"Lighthouse gave no score for {page} (exit {finished.code}): {said}")
            try:
                report: Report = json.loads(await call_blocking(path.read_bytes))
            except (OSError, ValueError) as error:
                raise GateBroken(f"Lighthouse wrote no report for {page}; no score is no pass") from error
        return report

    def _judge(self, outcome: Outcome, page: str, file: str, reports: list[Report]) -> None:
        config, timing_informs = self.config, not self.config.timing_blocks
        for category, floor in config.floors.model_dump(by_alias=True).items():
            scores = [_number(report["categories"], category, "score", page) for report in reports]
            informs, before = timing_informs and category == "performance", len(outcome.findings)
            outcome.measure(f"{category} of {page}", scores, at_least=floor, file=file, check=category, informs=informs)
            if len(outcome.findings) > before:
                lost = _lost_points(reports[scores.index(min(scores))], category)
                outcome.findings += [Finding(text, file, check=audit, informs=True) for audit, text in lost.items()]
        audits = [report["audits"] for report in reports]
        lcp = [round(_number(run, "largest-contentful-paint", "numericValue", page), 0) for run in audits]
        cls = [round(_number(run, "cumulative-layout-shift", "numericValue", page), 4) for run in audits]
        outcome.measure(
            f"LCP of {page} in ms", lcp, at_most=config.lcp_ms, file=file, check="lcp", informs=timing_informs
        )
        outcome.measure(f"CLS of {page}", cls, at_most=config.cls, file=file, check="cls")
        for warning in dict.fromkeys(warning for report in reports for warning in report["runWarnings"]):
            outcome.findings.append(Finding(f"Lighthouse warns: {warning}", file, check="warning", informs=True))


def _file_of(page: str, built: Built) -> str:
    path = "/" + page.strip().removeprefix("./").lstrip("/")
    if file := built.file_at(built.prefix + path) or built.file_at(path):
        return file
    known = [built.path_of(name).removeprefix(built.prefix) for name in built.files if name.endswith(".html")]
    raise GateBroken(f"the built site has no page {page}; {hint(path, known)}"[:500])


def _number(results: Report, name: str, field: str, page: str) -> float:
    result = results.get(name, {})
    if type(value := result.get(field)) not in (int, float):
        cause = f" ({result['errorMessage']})" if result.get("errorMessage") else ""
        raise GateBroken(f"Lighthouse gave no score for {name} of {page}{cause}; no score is no pass")
    return float(value)


def _lost_points(report: Report, category: str) -> dict[str, str]:
    """The audits that lowered a category's score, which say what to mend."""
    counted = [report["audits"][ref["id"]] for ref in report["categories"][category]["auditRefs"] if ref["weight"]]
    return {
        audit["id"]: f"{category} lost points for: {audit['title']} {audit.get('displayValue', '')}".strip()
        for audit in counted
        if audit["score"] is not None and audit["score"] < 1
    }
