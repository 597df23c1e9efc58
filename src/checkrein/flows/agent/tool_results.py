"""What the model is told about each call. A result is capped, and the model can page through the rest."""

from typing import NamedTuple

from checkrein.core.contracts import Contract
from checkrein.core.prompts import Message, ToolSchema
from checkrein.core.values import dumps, loads
from checkrein.flows.agent.transcript import ProposedCall, Transcript
from checkrein.tools.toolbox import READ_MORE

PAGING = Contract(
    {
        "type": "object",
        "properties": {"result": {"type": "string"}, "offset": {"type": "integer", "minimum": 0}},
        "required": ["result", "offset"],
        "additionalProperties": False,
    }
)
PAGING_TOOL = ToolSchema(
    READ_MORE, "Read on in a result that was cut or folded away. Its mark says how.", PAGING.schema
)


class Sizes(NamedTuple):
    """How many characters the model is sent at once."""

    result: int
    page: int


def message_for(transcript: Transcript, item: ProposedCall, sizes: Sizes) -> Message:
    if item.deferred:
        return Message("tool", item.deferred.text, answers=item.call)
    assert item.end is not None
    most = sizes.page if is_page(transcript, item) else sizes.result
    if (source := _source(transcript, item)) is not item:
        assert source.end is not None
        offset = int(loads(item.call.args)["offset"])
        again = [] if offset else transcript.state.attachments(source.end.attachments)
        return Message("tool", _part(source, offset, most), answers=item.call, attachments=again)
    text = _edit_note(transcript, item, most) + _part(item, 0, most)
    files = transcript.state.attachments(item.end.attachments)
    return Message("tool", text, answers=item.call, image=item.end.image, attachments=files)


def outcome_of(transcript: Transcript, item: ProposedCall, most: int) -> str:
    """For a deferred call. It is not sent as a tool's result, so files and strangers' text are only pointed to."""
    assert item.end is not None
    pointer = f'{READ_MORE}(result="{item.key}", offset=0) shows its result.'
    said = pointer if item.end.untrusted or item.end.attachments else _part(item, 0, most)
    return _edit_note(transcript, item, most) + said


def _edit_note(transcript: Transcript, item: ProposedCall, most: int) -> str:
    if (proposal := transcript.state.proposals.get(item.key)) and proposal.edit:
        return f"A person changed the arguments to {dumps(proposal.edit['args'])[:most]}; do not ask for yours again.\n"
    return ""


def is_page(transcript: Transcript, item: ProposedCall) -> bool:
    """Whether it brought a web page, or more of one."""
    end = _source(transcript, item).end
    return end is not None and end.page


def _source(transcript: Transcript, item: ProposedCall) -> ProposedCall:
    paged = item.end is not None and item.end.outcome == "page"
    return transcript.items[loads(item.call.args)["result"]] if paged else item


def folded(item: ProposedCall) -> str:
    if item.deferred:
        return item.deferred.text
    assert item.end is not None
    key = loads(item.call.args)["result"] if item.end.outcome == "page" else item.key
    # A page's first line says what was done and where that led.
    head = _whole(item).partition("\n")[0][:160] + " " if item.end.page else ""
    return f'{head}[Folded away. {READ_MORE}(result="{key}", offset=0) shows it.]'


def _part(item: ProposedCall, offset: int, most: int) -> str:
    whole = _whole(item)
    end = offset + most
    if end >= len(whole):
        return whole[offset:] or f"[There is nothing more: it has {len(whole)} characters.]"
    if item.end and item.end.keep_end and not offset:
        end, rest = most // 2, len(whole) - most // 2
        mark = f'[{rest - end} characters are left out. {READ_MORE}(result="{item.key}", offset={end}) shows them.]'
        return f"{whole[:end]}\n{mark}\n{whole[rest:]}"
    if item.end and item.end.page:
        # A control must not be parted from its reference.
        end = whole.rfind("\n", offset + most // 2, end) + 1 or whole.rfind(" ", end - 50, end) + 1 or end
    mark = f'[Cut at {end} of {len(whole)} characters. {READ_MORE}(result="{item.key}", offset={end}) goes on.]'
    return f"{whole[offset:end]}\n{mark}"


def _whole(item: ProposedCall) -> str:
    assert item.end is not None
    end = item.end
    match end.outcome:
        case "ok" if end.has_value:
            value = end.value
            return (value or '""') if isinstance(value, str) else dumps(value)
        case "ok":
            return f"The call took effect, but {end.problem}"
        case "confirmed":
            return "A person confirmed that this call took effect. Its result was lost."
        case "rejected" | "needs_info" | "dropped" | "expired":
            return f"Error: this call was not run. {end.problem}"
        case _:
            return f"Error: {end.problem}"
