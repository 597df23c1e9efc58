"""The built folder as it will be published: which addresses are its own, and which file answers each."""

import posixpath
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from checkrein.config.site_gate import SiteGateConfig
from checkrein.core.findings import Finding, GateBroken
from checkrein.gates.site.markup import Markup
from checkrein.gates.static_server import NOT_FOUND_PAGE, Built


class Site(Built):
    """A built folder, with the address at which each of its files will be published."""

    def __init__(self, root: Path, config: SiteGateConfig) -> None:
        if not (root / config.folder).is_dir():
            raise GateBroken(f"there is no folder {config.folder}; build the site first")
        base = urlsplit(config.base_url or "")
        super().__init__(root / config.folder, base.path)
        self.config, self._host = config, base.netloc.lower()
        self.address = ""
        """Where it is served for the check."""
        self._markup: dict[str, Markup] = {}

    def url_of(self, file: str) -> str:
        """The 404 page is opened where nothing is, as a visitor meets it, since relative links break there."""
        missing = "no-such-folder/no-such-page"
        return urljoin(self.address, self.path_of(missing if file == NOT_FOUND_PAGE else file))

    def own_path(self, url: str) -> str | None:
        """The path of an absolute URL, or None if it leads to another site."""
        try:
            parts = urlsplit(url)
        except ValueError:
            return None
        if parts.scheme not in ("http", "https"):
            return None
        inside = parts.netloc.lower() == self._host and f"{parts.path}/".startswith(self.path_of(""))
        return parts.path or "/" if inside or parts.netloc == urlsplit(self.address).netloc else None

    def target(self, url: str, page: str) -> str | None:
        """The file that a link on a page leads to."""
        path = self.own_path(url)
        return None if path is None else page if path == urlsplit(self.url_of(page)).path else self.file_at(path)

    def text(self, file: str) -> str:
        try:
            return (self.folder / file).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise GateBroken(f"{self.config.folder}/{file} cannot be read: {error.strerror}") from None

    def markup(self, file: str) -> Markup:
        if file not in self._markup:
            self._markup[file] = Markup(self.text(file))
        return self._markup[file]

    def finding(self, check: str, file: str, message: str, line: int | None = None) -> Finding:
        return Finding(message, posixpath.normpath(f"{self.config.folder}/{file}"), line, check)
