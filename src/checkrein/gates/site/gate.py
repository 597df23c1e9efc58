"""Serves the built site, visits its pages, and gathers what each check finds."""

import json
import shutil
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from checkrein.config.site_gate import SiteGateConfig
from checkrein.core.errors import needs_extra
from checkrein.core.findings import GateBroken, Outcome
from checkrein.core.values import plural
from checkrein.files.chromium import find_chromium
from checkrein.files.globs import Globs, digests
from checkrein.gates.gate import Gate, GateContext, GateCost
from checkrein.gates.static_server import serve
from checkrein.kernel.threads import call_blocking


class SiteGate(Gate[SiteGateConfig]):
    """Serves a built site, opens its pages in Chromium, and reports what each check finds."""

    cost = GateCost.BROWSER

    def inputs(self) -> list[list[str]]:
        return [globs for globs in ([self.config.folder], self.config.sources, self.config.inputs) if globs]

    def definition(self) -> object:
        """A new axe-core brings new rules."""
        try:
            return version("axe-playwright-python")
        except ImportError:
            return None

    def readiness(self) -> str:
        with needs_extra("site"):
            for library in ("playwright", "axe-playwright-python", "markdown-it-py"):
                version(library)
        return f"site, with {find_chromium()}"

    async def check(self, context: GateContext) -> Outcome:
        with needs_extra("site"):
            from checkrein.gates.site import browser, checks, crawlers, sources
            from checkrein.gates.site.published import Site

        config = self.config
        site = await call_blocking(lambda: Site(context.root, config))
        if not (pages := sorted(filter(Globs(config.pages).matches, site.files))):
            raise GateBroken(f"no page in {config.folder} matches {', '.join(config.pages)}")
        names = await call_blocking(lambda: context.files(config.sources)) if config.sources else []
        posts, findings = await call_blocking(lambda: sources.read(context.root, names))
        if not (opened := await call_blocking(lambda: [page for page in pages if not site.markup(page).redirect])):
            raise GateBroken(f"every page in {config.folder} only redirects")
        album = (
            None if context.proving else await call_blocking(lambda: self._new_album(context, site.folder, site.files))
        )
        with serve(site.folder, site.prefix) as site.address:
            views, unopened = await browser.visit(self.name, site, opened, album)

        def judge() -> None:
            findings.extend(unopened)
            findings.extend(checks.of_pages(site, pages, views))
            findings.extend(sources.embedded(site, posts, views))
            findings.extend(sources.drafts(site, posts))
            findings.extend(crawlers.check(site))

        await call_blocking(judge)
        note = f"{plural(len(pages), 'page')} at {' and '.join(browser.SIZES)} sizes"
        if not names:
            note += "; without sources, drafts and embedded scripts are not checked"
        if album and (unpictured := sorted({view.file for view in views if not view.screenshot})):
            more = f" and {len(unpictured) - 3:,} more" * (len(unpictured) > 3)
            note += f"; Chromium could not take a screenshot of {', '.join(unpictured[:3])}{more}"
        return Outcome(
            sorted(dict.fromkeys(findings), key=lambda finding: finding.file or ""),
            note,
            screenshots=[_shown(view.screenshot, context.root) for view in views if view.screenshot],
        )

    def _new_album(self, context: GateContext, folder: Path, files: frozenset[str]) -> Path:
        """Named after the site's bytes, so that an earlier result never points at pictures of another version."""
        albums = context.run.kernel.folder / "screenshots" / self.name
        shutil.rmtree(albums, ignore_errors=True)
        return albums / sha256(json.dumps(digests(folder, sorted(files))).encode()).hexdigest()[:12]


def _shown(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
