"""What the gates that use a browser share: a static host on loopback."""

import mimetypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from checkrein.core.findings import GateBroken
from checkrein.files.globs import Globs

NOT_FOUND_PAGE = "404.html"


class Built:
    """A built folder as a static host sees it. Letter case counts, on any disk, as it will once published."""

    def __init__(self, folder: Path, prefix: str = "") -> None:
        if not folder.is_dir():
            raise GateBroken(f"there is no folder {folder}; build the site first")
        self.folder, self.prefix = folder, unquote(prefix).rstrip("/")
        self.files = frozenset(Globs(["."]).files(folder))

    def file_at(self, path: str) -> str | None:
        """The file that answers a URL's path."""
        path = unquote(path)
        if not f"{path}/".startswith(f"{self.prefix}/"):
            return None
        name = "/".join(filter(None, path.removeprefix(self.prefix).split("/")))
        index = f"{name}/index.html".lstrip("/")
        choices = [index] if path.endswith("/") else [name, f"{name}.html", index]
        return next((choice for choice in choices if choice in self.files), None)

    def path_of(self, file: str) -> str:
        is_index = f"/{file}".endswith("/index.html")
        return quote(f"{self.prefix}/{file.removesuffix('index.html') if is_index else file}")


class _Server(ThreadingHTTPServer):
    """An HTTP server on loopback for one built folder."""

    request_queue_size = 128
    built: Built


class _Handler(BaseHTTPRequestHandler):
    """Answers a request with a file of the built folder, as a static host would."""

    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # A browser drops the requests that it no longer needs.
            super().handle()

    def do_GET(self) -> None:
        built, path = self.server.built, urlsplit(self.path).path
        file, status, headers = built.file_at(path), HTTPStatus.OK, {}
        if file and not path.endswith("/") and unquote(built.path_of(file)) == f"{unquote(path)}/":
            # Relative links in a folder's page need the slash.
            status, headers = HTTPStatus.MOVED_PERMANENTLY, {"Location": self.path.replace(path, f"{path}/", 1)}
        if file is None:
            file, status = NOT_FOUND_PAGE, HTTPStatus.NOT_FOUND
        try:
            body = (built.folder / file).read_bytes()
        except OSError:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        kind = mimetypes.guess_type(file)[0] or "application/octet-stream"
        headers["Content-Type"] = f"{kind}; charset=utf-8" if kind.startswith("text/") else kind
        headers["Content-Length"] = str(len(body))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serve(folder: Path, prefix: str = "") -> Iterator[str]:
    """Yields the site's address, with no slash at its end. A `prefix` such as `/blog` is the path it is under."""
    built = Built(folder, prefix)
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.built = built
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{quote(built.prefix)}"
        finally:
            server.shutdown()
