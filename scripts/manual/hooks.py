"""MkDocs hooks that make the repository's Markdown into a site, so that the same files read well in both places.

The site keeps the repository's layout, with the README as its home page. The README's table of pages is the navigation.
"""

import re
from itertools import cycle
from pathlib import Path

from mkdocs.structure.files import File, Files
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"\[([^\]]+)\]\(([\w./-]+)(#[\w-]+)?\)")
FENCE = re.compile(r'^```(\w+)(?: run)?(?: title="(.+)")?$', re.MULTILINE)


def navigation():
    table = (ROOT / "README.md").read_text("utf-8").partition("\n## Manual\n")[2]
    rows = [line.split("|")[1:3] for line in table.splitlines() if LINK.search(line) and line.startswith("|")]
    groups = [{group.strip(): [{title: path} for title, path, _ in LINK.findall(pages)]} for group, pages in rows]
    examples = [str(page.relative_to(ROOT)) for page in sorted(ROOT.glob("examples/*/README.md"))]
    return [{"Home": "README.md"}, *groups, {"Examples": examples}]


def on_config(config):
    config.nav = navigation()


def on_files(files, config):
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
    linked = {(page.parent / path).resolve() for page in pages for _, path, _ in LINK.findall(page.read_text("utf-8"))}
    sources = sorted(path for path in {*pages, *linked} if path.is_file())
    return Files(
        [
            *(file for file in files if file.src_dir != config.docs_dir),
            *(File.generated(config, str(path.relative_to(ROOT)), abs_src_path=str(path)) for path in sources),
            File.generated(config, "code.css", content=code_colours()),
        ]
    )


def code_colours():
    light, dark = (HtmlFormatter(style=name).get_token_style_defs(".code") for name in ("xcode", "github-dark"))
    return "".join(
        f"@media (prefers-color-scheme: {scheme}) {{ {' '.join(rules)} }}\n"
        for scheme, rules in (("light", light), ("dark", dark))
    )


def on_page_markdown(markdown, page, **_):
    def folder_to_readme(link):
        readme = f"{link[2].rstrip('/')}/README.md"
        has_readme = (Path(page.file.abs_src_path).parent / readme).is_file()
        return f"[{link[1]}]({readme}{link[3] or ''})" if has_readme else link[0]

    def plain_fence(fence):
        caption = f'<p class="file">{fence[2]}</p>\n\n' if fence[2] else ""
        return f"{caption}```{fence[1]}"

    return FENCE.sub(plain_fence, LINK.sub(folder_to_readme, markdown))


def on_page_content(html, **_):
    html = re.sub(r"<table>.*?</table>", lambda table: fitted(table[0]), html, flags=re.DOTALL)
    # What scrolls sideways must be within reach of the keyboard.
    return html.replace("<pre>", '<pre tabindex="0">')


def fitted(table):
    """Each cell gets its column's heading, which a phone shows once the columns are stacked."""
    headings = cycle(re.sub(r'<.*?>|"', "", heading) for heading in re.findall(r"<th>(.*?)</th>", table))
    table = re.sub("<td>", lambda _: f'<td data-heading="{next(headings)}">', table)
    # Python-Markdown keeps the backslash of an escaped bar inside code, and a header cell must not be empty.
    table = table.replace(r"\|", "|").replace("<th></th>", "<td></td>")
    return f'<div class="table" tabindex="0">{table}</div>'
