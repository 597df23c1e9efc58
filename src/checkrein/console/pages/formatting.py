"""The template filters that format text, money and times for a page."""

import json
import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from checkrein.core.results import ApprovalDetail
from checkrein.kernel.cases import default_reason, rule_reason

# A joiner between two letters of another script, or inside an emoji, is spelling and hides nothing.
UNSEEN = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b\u200e\u200f"
    "\u2028-\u202e\u2060-\u206f\u2800\u3164\ud800-\udfff\ufe00-\ufe0d\ufeff\uffa0\ufff9-\ufffb"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]|\r(?!\n)"
    "|(?<![^\0-\x7f])[\u200c\u200d\ufe0e\ufe0f]|[\u200c\u200d](?![^\0-\x7f])"
    "|(?<=[\u200c\u200d])[\u200c\u200d]|(?<=[\u200c\u200d\ufe0e\ufe0f])[\ufe0e\ufe0f]"
)
_TONES = {
    "good": "auto_approve done suggested undone ok passed approved verified on support",
    "wait": "request_more_info human_review waiting needs_info interrupted unchecked",
    "info": "running",
    "bad": "reject rejected declined unverified limit stuck refused off failed broken damaged oppose",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}
_LITERAL = re.compile(r"true|false|null|\[]|{}|-?\d+(\.\d+)?")
_STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_NAMED = re.compile(r"\b(run|approval) ([0-9a-v]{20}(?:-\d+)?)(?![\w-])")
_SPANS = (("d", 86400), ("h", 3600), ("min", 60))
_MARKDOWN = MarkdownIt("zero").enable(["heading", "list", "emphasis", "backticks", "code", "fence", "table", "escape"])


def reveal(value: Any) -> Any:
    """Name each character that would hide, or would reorder its neighbours. Every printed value passes through."""
    if value is None:
        return ""
    return UNSEEN.sub(_name, value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _name(match: re.Match[str]) -> str:
    return f"⟨U+{ord(match[0]):04X}⟩"


def marked(value: object) -> Markup:
    """As `reveal`, and highlighted, for what a person approves."""
    text = str(escape(str(value)))
    return Markup(UNSEEN.sub(lambda match: f'<mark class="unseen">{_name(match)}</mark>', text))


def markdown(text: str, below: int = 3) -> Markup:
    """With no links, images or HTML, and with its headings under the page's heading of level `below`."""
    tokens = _MARKDOWN.parse(reveal(text))
    for token in tokens:
        token.attrs.pop("style", None)
        if token.type.startswith("heading_"):
            token.tag = f"h{below + 1}"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def tone(word: str) -> str:
    return _TONE_OF.get(word, "plain")


def label(word: object) -> str:
    text = str(word).replace("_", " ")
    return text[:1].upper() + text[1:]


def money(usd: str | Decimal | None) -> str:
    """Cents from a dollar up, and below that enough digits to tell small calls apart."""
    if usd is None:
        return "unknown"
    amount = Decimal(usd)
    if not amount or amount >= 1:
        return f"${amount:,.2f}"
    whole, _, part = f"{amount:.{2 - amount.adjusted()}f}".partition(".")
    return f"${whole}.{part.rstrip('0'):0<2}"


def number(value: float) -> str:
    return f"{value:,}"


def amount(value: Decimal) -> str:
    return f"{value.normalize():,f}"


def pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)


def ambiguous(text: str) -> bool:
    """Whether bare text would hide its ends, or pass for a number, a boolean or null."""
    return text != text.strip(" ") or not text.strip() or bool(_LITERAL.fullmatch(text))


def other_grounds(item: ApprovalDetail) -> str:
    """What an approval's reason says beyond the rules and the model, which are shown by themselves."""
    shown = [rule_reason(rule["id"], rule["reason"]) for rule in item.fired]
    shown += [f"The model: {item.answer.get('reason') or item.recommended}"] if item.answer else []
    rest = item.reason
    for sentence in shown:
        rest = rest.replace(sentence, "", 1)
    if rest.strip() == default_reason(item.tool, "human_review"):
        return f"By default, every {'request' if item.tool == item.name else f'call of {item.tool}'} needs a person."
    return rest.strip()


def time(stamp: str) -> Markup:
    """In UTC, until the page's script puts it in the reader's zone."""
    return Markup('<time datetime="{}">{} {} UTC</time>').format(stamp, stamp[:10], stamp[11:16])


def sentence(text: str, own: str = "", *, root: str) -> Markup:
    """A message that was written for a terminal, with readable times, and no ids.

    Words take the place of the page's `own` id. Another run's or approval's becomes a link, which begins with `root`.
    """
    if own:
        noun = "approval" if "-" in own else "run"
        # In a command or a branch's name, the id is what the reader needs.
        text = re.sub(
            rf"(checkrein \w+ |/)?(?:\b[Rr]un )?{re.escape(own)}(?![\w-])",
            lambda at: at[0] if at[1] else f"{'this' if at.start() else 'This'} {noun}",
            text,
        )
    html = _STAMP.sub(lambda stamp: time(stamp[0]), str(escape(reveal(text))))
    return Markup(_NAMED.sub(lambda named: f'<a href="{escape(root)}{named[1]}s/{named[2]}">{named[1]}</a>', html))


def call(tool: str, args: Any) -> str:
    """A call in a few words, such as `refund (order 7, amount 80)`."""
    pairs = args.items() if isinstance(args, dict) else ()
    said = ", ".join(f"{name} {value}" for name, value in pairs if isinstance(value, str | int | float))
    return f"{tool} ({said[:100]}{'…' * (len(said) > 100)})" if said else tool


def ago(stamp: str, now: datetime) -> Markup:
    try:
        seconds = (now - datetime.fromisoformat(stamp)).total_seconds()
    except (ValueError, TypeError):
        # A list does not verify its runs.
        return Markup("at an unknown time")
    span = next((f"{int(abs(seconds) / size + 0.02)} {unit}" for unit, size in _SPANS if abs(seconds) >= size), None)
    said = (f"{span} ago" if span else "just now") if seconds >= 0 else f"in {span or 'under a minute'}"
    return Markup('<time datetime="{0}" title="{0}" data-ago>{1}</time>').format(stamp, said)
