from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from checkrein.gates.static_server import serve


@pytest.mark.parametrize(
    ("path", "status", "answer"),
    [
        ("/blog/", 200, "index.html"),
        ("/blog", 301, "/blog/"),
        ("/blog/about?from=home", 200, "about.html"),
        ("/blog/a%20post/", 200, "a post/index.html"),
        ("/blog/a%20post?page=2", 301, "/blog/a%20post/?page=2"),
        ("/blog/About.html", 404, "404.html"),
        ("/blog/images/", 404, "404.html"),
        ("/about.html", 404, "404.html"),
        ("/blog/../private.txt", 404, "404.html"),
        ("/blog/%2e%2e/private.txt", 404, "404.html"),
    ],
)
def test_a_folder_is_served_as_a_static_host_would(project, path, status, answer):
    project.write("private.txt", "private")
    for name in ("index.html", "about.html", "a post/index.html", "images/dot.svg", "404.html"):
        project.write(f"out/{name}", name)
    with serve(project.root / "out", "/blog/") as address, closing(HTTPConnection(urlsplit(address).netloc)) as client:
        client.request("GET", path)
        response = client.getresponse()
        assert (response.status, response.getheader("Location") or response.read().decode()) == (status, answer)
