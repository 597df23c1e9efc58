"""The checks of pages. No message names a size unless it must, so a fault seen at both is one finding."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from urllib.parse import unquote, urljoin, urlsplit

from checkrein.core.findings import Finding
from checkrein.gates.site.browser import View
from checkrein.gates.site.published import Site
from checkrein.gates.static_server import NOT_FOUND_PAGE

_NUMBER = re.compile(r"\d{1,3}(?:[,.'\u00a0\u202f ]\d{3})+(?!\d)|\d{1,18}")
_TYPESET = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"", "\u00ad\u200b")


def of_pages(site: Site, pages: list[str], views: list[View]) -> Iterator[Finding]:
    if NOT_FOUND_PAGE not in site.files:
        yield site.finding("not-found", NOT_FOUND_PAGE, "there is no 404 page, so a missing page gives the host's")
    anchors: dict[str, set[str]] = {}
    for view in views:
        anchors.setdefault(view.file, set()).update(view.markup.anchors)
    for page in pages:
        yield from _forbidden(site, page, site.markup(page).wording)
        if written := site.markup(page).redirect:
            yield from _link(site, page, written, _joined(site.url_of(page), written), anchors)
    for view in views:
        for link in view.seen["links"]:
            yield from _link(site, view.file, link["written"], link["url"], anchors)
        yield from _forbidden(site, view.file, view.markup.wording)
        for check in (_accessibility, _current, _counts, _images):
            yield from check(site, view)
    for page, sizes in groupby(views, lambda view: view.file):
        yield from _collapsed(site, page, list(sizes))
    yield from _unused_selectors(site, views)


def _joined(base: str, written: str) -> str | None:
    try:
        return urljoin(base, written)
    except ValueError:
        return None


def _accessibility(site: Site, view: View) -> Iterator[Finding]:
    for violation in view.seen["violations"]:
        yield site.finding("accessibility", view.file, "{help} ({rule}): {element}".format_map(violation))


def _link(site: Site, page: str, written: str, url: str | None, anchors: dict[str, set[str]]) -> Iterator[Finding]:
    if url is None:
        yield site.finding("link", page, f'the link "{written}" is not a valid address')
    elif site.own_path(url) is None:
        return
    elif not (target := site.target(url, page)):
        yield site.finding("link", page, f'the link "{written}" leads to nothing in the site')
    elif target.lower().endswith((".html", ".htm")):
        fragment = urlsplit(url).fragment.partition(":~:")[0]
        known = anchors[target] if target in anchors else site.markup(target).anchors
        if fragment.lower() not in ("", "top") and not {fragment, unquote(fragment)} & known:
            yield site.finding("fragment", page, f'the link "{written}" names an id that {target} does not have')


def _current(site: Site, view: View) -> Iterator[Finding]:
    for link in view.seen["current"]:
        if site.target(link["url"] or "", view.file) != view.file:
            yield site.finding("aria-current", view.file, f'aria-current marks "{link["written"]}", another page')
    for menu in view.seen["menus"]:
        # A link with a fragment or a query leads to a part of the page, or to another view of it.
        whole = [link for link in menu if link["url"] and not re.search("[#?]", link["url"])]
        here = [link for link in whole if site.target(link["url"], view.file) == view.file]
        if here and not any(link["marked"] for link in here):
            message = f'the menu\'s link to this page, "{here[0]["written"]}", lacks aria-current="page"'
            yield site.finding("aria-current", view.file, message)


def _counts(site: Site, view: View) -> Iterator[Finding]:
    for setting, displays in zip(site.config.counts, view.seen["counts"], strict=True):
        for display in displays:
            # With no number, as in "No posts yet", there must be no items.
            number, items = _NUMBER.search(display["text"] or ""), display["items"]
            if (int(re.sub(r"\D", "", number[0])) if number else 0) != items:
                shows = number[0] if number else "no number"
                message = f'the count "{setting.count}" shows {shows}, but "{setting.items}" lists {items}'
                yield site.finding("count", view.file, message)


def _images(site: Site, view: View) -> Iterator[Finding]:
    for image in view.seen["images"]:
        url = image["url"] or ""
        if not url.startswith(("http:", "https:")) or site.own_path(url) is not None:
            name = f'the image "{image["written"][:200]}"' if image["written"] else "an image with no address"
            yield site.finding("image", view.file, f"{name} never loads")


def _collapsed(site: Site, page: str, views: list[View]) -> Iterator[Finding]:
    for index, selector in enumerate(site.config.visible):
        states = {view.size: view.seen["visible"][index] for view in views}
        if sizes := [size for size, elements in states.items() if "collapsed" in elements]:
            where = f" at {sizes[0]} size" * (len(sizes) < len(states))
            yield site.finding("collapsed", page, f'"{selector}" has collapsed to zero height{where}')
        # A layout may hide an element at one size on purpose.
        elif any(set(element) == {"hidden"} for element in zip(*states.values(), strict=False)):
            yield site.finding("collapsed", page, f'"{selector}" is hidden at every size, so it has zero height')


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_TYPESET).casefold().split())


def _forbidden(site: Site, page: str, wording: str) -> Iterator[Finding]:
    text = _plain(wording) if site.config.forbidden else ""
    for phrase in site.config.forbidden:
        # Whole words, or TODO would be found in Mastodon. Only ASCII, since some scripts put no space between words.
        plain, letter = _plain(phrase), "[a-z0-9]"
        before = f"(?<!{letter})" if re.match(letter, plain) else ""
        after = f"(?!{letter})" if re.match(letter, plain[-1]) else ""
        if re.search(before + re.escape(plain) + after, text):
            yield site.finding("forbidden", page, f'it holds the forbidden phrase "{phrase}"')


def _unused_selectors(site: Site, views: list[View]) -> Iterator[Finding]:
    """A check whose selector finds nothing has checked nothing."""
    config, seen = site.config, [view.seen for view in views]
    used = [(selector, any(page["visible"][n] for page in seen)) for n, selector in enumerate(config.visible)]
    for n, count in enumerate(config.counts):
        displays = [display for page in seen for display in page["counts"][n]]
        used.append((f"{count.within or ''} {count.count}".strip(), bool(displays)))
        used.append((count.items, not displays or any(display["items"] for display in displays)))
    if config.navigation != "nav":
        used.append((config.navigation, any(page["menus"] for page in seen)))
    if config.content:
        used.append((config.content, any(page["content"] for page in seen)))
    for selector, matched in used:
        if not matched:
            yield Finding(f'the selector "{selector}" matches on no page, so nothing was checked', check="selector")
