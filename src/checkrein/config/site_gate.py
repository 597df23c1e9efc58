"""The settings of a site gate."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator

from checkrein.config.fields import Names, Text
from checkrein.config.gates import GateConfig, Globs
from checkrein.config.section import Section


def _site_address(text: str) -> str:
    parts = urlsplit(text)
    if not (parts.scheme in ("http", "https") and parts.hostname) and not (text[0] == "/" and not parts.netloc):
        raise ValueError("give an address such as https://example.org/blog/, or a path such as /blog/")
    return text


def _with_slug(route: str) -> str:
    if "{slug}" not in route or route.count("{") > 1:
        raise ValueError("give a path with {slug} in it, and * for any other part that varies: /posts/*/{slug}/")
    return route


def _phrases(phrases: list[str]) -> list[str]:
    if not all(map(str.strip, phrases)):
        raise ValueError("a phrase cannot be empty")
    return phrases


class DisplayedCount(Section):
    """A number that a page shows, and the things that it counts, as CSS selectors."""

    count: Text
    """The element whose first number is the count."""
    items: Text
    """The elements that it counts."""
    within: Text | None = None
    """For a page with several lists: the element that holds one count and its items."""


class SiteGateConfig(GateConfig):
    """A gate that opens a built static site in Chromium and checks its pages."""

    kind: Literal["site"] = "site"
    folder: Text
    """The built site. It must hold a `404.html`."""
    base_url: Annotated[Text, AfterValidator(_site_address)] | None = None
    """Where it is published, such as `https://example.org/blog/`. Links there are the site's own."""
    pages: Globs = ["**/*.html"]
    """The pages to open, inside the folder. Links into the others are still checked."""
    sources: Names = []
    """The Markdown files that it is built from, for the checks of drafts and of embedded scripts."""
    content: Text | None = None
    """A selector for the elements that hold rendered Markdown. Nothing in them may run, whatever its source."""
    draft: dict[Text, bool | Text] = {"draft": True}
    """Front matter that marks a draft, such as `{ published = false, status = "draft" }`. One match is enough."""
    route: Annotated[Text, AfterValidator(_with_slug)] | None = None
    """A post's path in the site, such as `/posts/{slug}/`. Without it, any path that ends in a draft's slug counts."""
    navigation: Text = "nav"
    """A selector for the menus, in which a link to the page itself must have `aria-current`."""
    counts: list[DisplayedCount] = []
    """Displayed counts that must equal the items listed."""
    visible: Names = []
    """Selectors for elements that must not collapse to zero height."""
    forbidden: Annotated[Names, AfterValidator(_phrases)] = []
    """Phrases that no page may hold, as whole words in any letter case."""
    axe_ignore: Names = []
    """Rules of axe-core to leave out, such as `color-contrast`."""
