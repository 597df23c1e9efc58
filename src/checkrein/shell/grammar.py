"""Tree-sitter's bash grammar, held to bash where the two differ."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from checkrein.shell.limits import CHARACTERS, NODES, Allowance, TooMuch

_WHOLE = ("string", "heredoc_body", "translated_string")
"""Their text is not all in their leaves."""
_SPACE = re.compile(rb"(?:[ \t\n]|\r\n|\r\Z)*")
_DASH = re.compile(rb"(?<=[ \t])-(?=[ \t]|\Z)")
_THEN_OUTPUTS = re.compile(rb"""(?<= )(<<-? ?(?:\w+|'\w+'|"\w+"))((?: +\d?>[>&]? ?[\w./-]+)+)(?=[ |&])""")
_TIMES_A_BLOCK = re.compile(rb"time +(?=\(|(?:\{|!|for|while|until|if)\s)")
_PLAIN_MARK = re.compile(rb"""(['"]?)(\w+)\1""")
_CHUNK, _MOST_REREAD = 256, 20


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _tree(source: bytes, allowance: Allowance) -> Node:
    """On some text the grammar looks ahead again and again. A trial that meters its reading finds that out."""
    allowance.spend(CHARACTERS, len(source))
    left = _MOST_REREAD * len(source) // _CHUNK + 4000

    def metered(at: int, _: object) -> bytes:
        nonlocal left
        left -= 1
        return source[at : at + _CHUNK] if left > 0 else b""

    if len(source) > 8 * _CHUNK:
        Parser(_language()).parse(metered)
        if left <= 0:
            raise TooMuch("it is too complex to parse")
    return Parser(_language()).parse(source).root_node


def parse(text: str, allowance: Allowance) -> tuple[Node, bool]:
    """The tree, and whether bash would read the text that way."""
    source = text.encode(errors="replace")
    counted = 0
    for _ in range(6):
        root = _tree(source, allowance)
        allowance.spend(NODES, root.descendant_count - counted)
        counted = root.descendant_count
        if (renamed := _with_a_clear_mark(root, source)) != source:
            source = renamed
            continue
        pieces, sound, at = [], not root.has_error and b"\0" not in source, 0
        for start, end, kind in (*_leaves(root), (len(source), len(source), "")):
            # The grammar takes a continued line for a space, and a line that starts with a backslash for a word.
            gap, leaf = source[at:start].replace(b"\\\n", b""), source[start:end]
            sound = sound and (_SPACE.fullmatch(gap) is not None or kind in ("heredoc_body", "heredoc_end"))
            sound = sound and (kind != "comment" or source[max(start - 1, 0) : start] in b" \t\n;&|()")
            # It drops a lone dash before some redirects, as in `python - <<EOF`.
            if not kind.startswith("heredoc_"):
                gap = _DASH.sub(b"'-'", gap)
            if kind in ("<<", "<<-", "file_descriptor") and leaf.startswith(b"-"):
                leaf = b"'-' " + leaf[1:]
            if kind == "word" and leaf.lstrip(b"\r").startswith(b"\n"):
                leaf = leaf[: len(leaf) - len(leaf.lstrip())] + b" " + leaf.lstrip()
            # It knows `time` only before a simple command, and misreads `$"..."` and a `$` that ends a word.
            if leaf == b"time" and kind == "word" and _TIMES_A_BLOCK.match(source, start):
                leaf = b"" if source[:start].rstrip(b" \t")[-1:] in b"\n;&(" else leaf
            if kind == "$" and leaf == b"$" and not source.endswith(b"$", 0, start):
                following = source[end : end + 1]
                leaf = b"" if following == b'"' else b"\\$" if following in b" \t\n;|&" else leaf
            pieces += [source[at:start] if kind.startswith("heredoc_") else gap, leaf]
            at = max(at, end)
        if (mended := b"".join(pieces)) == source and root.has_error:
            mended = _with_outputs_first(root, source)
        if mended == source:
            return root, sound and _documents_end_alike(root, source)
        source = mended
    return root, False


def substitution(text: str, allowance: Allowance) -> str | None:
    """The `$(...)` that the text starts with: up to the first bracket at which it can be parsed."""
    for closing in islice(re.finditer(r"\)", text), 10):
        if parse(f"v={text[: closing.end()]}", allowance)[1]:
            return text[: closing.end()]
    return None


def _with_outputs_first(root: Node, source: bytes) -> bytes:
    """The grammar cannot read `<<EOF 2>&1 | tail`, though it can read `2>&1 <<EOF | tail`."""
    for start, _, kind in _leaves(root):
        if kind in ("<<", "<<-") and (found := _THEN_OUTPUTS.match(source, start)):
            return source[:start] + found[2] + b" " + found[1] + b" " + source[found.end() :]
    return source


def _with_a_clear_mark(root: Node, source: bytes) -> bytes:
    """The grammar ends a here-document at a line such as `EOFError`. A longer mark is not mistaken."""
    for start, end, kind in _leaves(root) if b"<<" in source else ():
        if kind == "heredoc_start" and (plain := _PLAIN_MARK.fullmatch(source, start, end)):
            tabs = rb"\t*" * source[max(start - 8, 0) : start].rstrip().endswith(b"<<-")
            last = re.compile(rb"\n%s(%s)(?:\n|\Z)" % (tabs, plain[2])).search(source, end)
            if last is None:
                break
            alike = re.findall(rb"\n[ \t]*%s.*" % plain[2], source[end : last.start()])
            # Inside a substitution, bash too may end it at `EOF)`.
            if any(b")" in line for line in alike):
                break
            if alike and (more := b"_%d_" % start) not in source:
                return more.join([source[: plain.end(2)], source[plain.end(2) : last.end(1)], source[last.end(1) :]])
    return source


def _documents_end_alike(root: Node, source: bytes) -> bool:
    """Bash ends a here-document at the first line that is just its mark. The grammar is less strict."""
    stack = [root] if b"<<" in source else []
    while stack:
        stack += (node := stack.pop()).children
        if node.type == "heredoc_redirect":
            parts = {part.type: part for part in node.children}
            if not {"heredoc_start", "heredoc_end"} <= parts.keys():
                return False
            start, end = parts["heredoc_start"], parts["heredoc_end"]
            mark, tabs = re.sub(rb"['\"\\]", b"", start.text or b""), rb"\t*" * ("<<-" in parts)
            line_end = rb"\r" * source.startswith(b"\r", start.end_byte)
            last = re.compile(rb"\n%s(%s)(?:%s\n|\Z)" % (tabs, re.escape(mark), line_end)).search(
                source, start.end_byte
            )
            if last is None or last.end(1) != end.end_byte:
                return False
            # Under a bare mark, bash joins continued lines before it looks for the end.
            body = source[start.end_byte : end.start_byte].rstrip(b"\t")
            if mark == start.text and b"\\\n" in body:
                joined = body.replace(b"\\\n", b"")
                if body.endswith(b"\\\n") or re.search(rb"\n%s%s\n" % (tabs, re.escape(mark)), joined):
                    return False
    return True


def _leaves(root: Node) -> Iterator[tuple[int, int, str]]:
    stack = [root]
    while stack:
        node = stack.pop()
        if node.child_count and node.type not in _WHOLE:
            stack += reversed(node.children)
        elif node.type != "program":
            yield node.start_byte, node.end_byte, node.type
