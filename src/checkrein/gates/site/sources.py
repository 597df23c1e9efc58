"""What the Markdown sources say must not be in the site: drafts, and code that an author embedded."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt

from checkrein.core.findings import Finding
from checkrein.files.documents import read_text
from checkrein.files.front_matter import Unreadable, has_front_matter, read_data
from checkrein.gates.site.browser import View
from checkrein.gates.site.crawlers import sitemap_entries
from checkrein.gates.site.markup import Markup
from checkrein.gates.site.published import Site

_ATTRIBUTE_LIST = re.compile(r"\{:?([^{}]*=[^{}]*)\}")
_DATE = re.compile(r"^\d{4}-\d\d-\d\d-")
_YES = ("true", "yes", "on", "1")
_NO = ("false", "no", "off", "0")


class _Trusting(MarkdownIt):
    """Lets everything through, as the most careless generator would."""

    def validateLink(self, url: str) -> bool:
        return True


@dataclass(frozen=True)
class Post:
    """One Markdown source: its front matter, and the code that its author embedded."""

    name: str
    fields: dict[str, Any]
    code: set[tuple[str, str]]
    """As the keys of `Markup.code`."""

    @property
    def slugs(self) -> set[str]:
        """Generators take a slug from the front matter, or else from the file's name or the title."""
        if slug := self.fields.get("slug"):
            return {_route(str(slug))}
        path = PurePosixPath(self.name)
        stem = path.parent.name if path.stem.lower() in ("index", "_index") else path.stem
        title = str(self.fields.get("title") or "").replace("/", "")
        return set(map(_route, (stem, _DATE.sub("", stem), title))) - {""}

    @property
    def addresses(self) -> set[str]:
        """The whole paths that its front matter asks for."""
        return {_route(value) for key in ("permalink", "url") if isinstance(value := self.fields.get(key), str)} - {""}

    def is_draft(self, marks: dict[str, bool | str]) -> bool:
        return any(
            str(self.fields[key.lower()]).strip().lower()
            in ((mark.lower(),) if isinstance(mark, str) else _YES if mark else _NO)
            for key, mark in marks.items()
            if key.lower() in self.fields
        )


def read(root: Path, names: list[str]) -> tuple[list[Post], list[Finding]]:
    """The posts, and a finding for each file that cannot be read, since that one may be a draft."""
    posts, findings, markdown = [], [], _Trusting("commonmark").enable("table")
    for name in names:
        try:
            body, fields = read_text(root / name), {}
            if has_front_matter(body):
                data = read_data("post.md", body.lstrip())
                body, fields = data.body, {str(k).lower(): v for k, v in data.values[0].items()}
        except ValueError as error:
            findings.append(Finding(str(error), name, error.line if isinstance(error, Unreadable) else None, "source"))
            continue
        tokens = markdown.parse(body)
        prose = [child.content for token in tokens for child in token.children or () if child.type == "text"]
        pieces = [
            markdown.renderer.render(tokens, markdown.options, {}),
            # Many dialects turn {: onclick="..."} into attributes, and a theme may print a title as it is.
            *(f"<a {attributes}>" for text in prose for attributes in _ATTRIBUTE_LIST.findall(text)),
            *(text for text in _texts(fields) if "<" in text),
        ]
        posts.append(Post(name, fields, {key for piece in pieces for key in Markup(piece).code}))
    return posts, findings


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def embedded(site: Site, posts: list[Post], views: list[View]) -> Iterator[Finding]:
    authors = {key: post.name for post in reversed(posts) for key in post.code}
    for view in views:
        inside = {key: shown for html in view.seen["content"] for key, shown in Markup(html).code.items()}
        # The file as well as the page, since a script can remove itself.
        for key, shown in (inside | view.markup.code | site.markup(view.file).code).items():
            if key in authors or key in inside:
                where = f"from {authors[key]}" if key in authors else f'inside "{site.config.content}"'
                short = shown if len(shown) <= 120 else f'{shown[:116]}..."'
                yield site.finding("embedded-script", view.file, f"{short} {where} reaches the page")


def drafts(site: Site, posts: list[Post]) -> Iterator[Finding]:
    unpublished = [post for post in posts if post.is_draft(site.config.draft)]
    published = [post for post in posts if not post.is_draft(site.config.draft)]
    taken = {slug for post in published for slug in post.slugs}
    pages = [(file, _route(file)) for file in sorted(site.files) if file.lower().endswith((".html", ".htm"))]
    # Whatever host an entry names, since a wrong base_url must not hide a draft.
    entries = [
        (file, url, _route(unquote(re.sub(r"^\w+://[^/]*|[?#].*", "", url)).removeprefix(site.prefix)))
        for file, url in sitemap_entries(site)
    ]
    for post in unpublished:
        its = _routes(site, post.slugs - taken or post.slugs, post.addresses)
        for file, route in pages:
            if its.fullmatch(route):
                yield site.finding("draft", file, f"the draft {post.name} has a route")
        for file, url, route in entries:
            if its.fullmatch(route):
                yield site.finding("draft", file, f'the draft {post.name} has a sitemap entry, "{url}"')
    if site.config.route and taken:
        theirs = _routes(site, taken, set())
        if not any(theirs.fullmatch(route) for _, route in pages):
            message = f'no published post is at the route "{site.config.route}", so no draft would be found there'
            yield Finding(message, check="draft")


def _route(path: str) -> str:
    """Without what generators spell differently: the ending, letter case, accents and punctuation."""
    bare = re.sub(r"(?:^|/)index\.html?$|\.html?$", "", unicodedata.normalize("NFKD", path).casefold())
    return re.sub(r"[^\w/*{}]|_", "", bare).strip("/")


def _routes(site: Site, slugs: set[str], addresses: set[str]) -> re.Pattern[str]:
    slug = f"(?:{'|'.join(map(re.escape, slugs)) or '(?!)'})"
    if route := site.config.route:
        parts = [re.escape(part).replace(r"\*", "[^/]*") for part in _route(route).split("{slug}")]
    else:
        parts = ["(?:.*/)?", ""]
    return re.compile("|".join([slug.join(parts), *map(re.escape, addresses)]))
