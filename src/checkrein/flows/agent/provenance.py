"""Where a call's values come from: whether each occurs in something that no stranger wrote."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from checkrein.flows.agent.transcript import Transcript

_GOES_ON = re.compile(r"[\w@]|[-.+'/]\w")
_WENT_BEFORE = re.compile(r"(?:[\w@]|\w[-.+'])\Z")


def trusted_args(args: dict[str, Any], lineage: Sequence[Transcript]) -> dict[str, bool]:
    """For each argument, whether all the text and numbers in it occur in a trusted source."""
    return vouched_for(args, [source for transcript in lineage for source in _sources(transcript)])


def vouched_for(args: dict[str, Any], sources: Sequence[tuple[str, str]]) -> dict[str, bool]:
    """Each source is a trusted text and what the model put in to get it, both as `flatten` gives them."""
    return {
        name: all(
            any(_occurs(leaf, text) and not _occurs(leaf, echo) for text, echo in sources) for leaf in _leaves(value)
        )
        for name, value in args.items()
    }


def in_the_goal(text: str, transcript: Transcript) -> bool:
    return vouched_for({"text": text}, [(_persons_words(transcript), "")])["text"]


def _persons_words(transcript: Transcript) -> str:
    started = transcript.state.started
    if started.untrusted or started.parent is not None:
        return ""
    told = (*transcript.told_first, *(event for turn in transcript.turns for event in turn.told))
    return flatten([started.goal, *(e.text for e in told if e.about == "message")])


def _sources(transcript: Transcript) -> Iterator[tuple[str, str]]:
    """Each trusted text, beside what the model put in to get it: a tool that echoes a value does not vouch for it."""
    started, known = transcript.state.started, transcript.state.derived.setdefault(_sources, {})
    yield flatten(started.input), ""
    yield _persons_words(transcript), ""
    for item in transcript.items.values():
        # A child's answer is a model's words, whatever it read.
        if (end := item.end) and item.entry and end.outcome == "ok" and not end.untrusted and end.used is None:
            if item.key not in known:
                known[item.key] = flatten(end.value), flatten(item.proposed)
            yield known[item.key]


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        # A key that could not be a field's name is data, such as an address.
        yield from _leaves([*(key for key in value if not key.isidentifier()), *value.values()])
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner)
    elif isinstance(value, str):
        if value.strip():
            yield value.strip().lower()
    elif type(value) in (int, float):
        yield str(int(value) if value == int(value) else value)


def flatten(value: Any) -> str:
    return "\0".join(_leaves(value))


def _occurs(leaf: str, text: str) -> bool:
    """As a whole: `ana@example.com` does not occur in `diana@example.com`, nor in `ana@example.com.au`."""
    at = text.find(leaf)
    while at >= 0:
        if not _WENT_BEFORE.search(text[max(at - 2, 0) : at]) and not _GOES_ON.match(text, at + len(leaf)):
            return True
        at = text.find(leaf, at + 1)
    return False
