"""A request that is held in the middle of a conversation."""

import asyncio

import pytest

from checkrein.testing import Clock

from support.browsing import Site, Surfer, browse, go_to, load, next_approval, rule, type_in
from support.chats import kinds, read
from support.projects import ANA, BO

NO_WAIT, LONG_WAIT = 'approval_wait = "0s"', 'approval_wait = "2m"'
SAVING = go_to("/"), type_in("Name", "Ana", submit=True)


@pytest.fixture
def site():
    form = "<form method=post action=/saved><input type=hidden name=margin value=40><input name=name aria-label=Name>"
    with Site({"/": form, "/hours": "Nine to five.", "/saved": "Saved."}) as site:
        yield site


@pytest.mark.databases("postgres")
async def test_the_chat_and_the_browser_go_on_and_the_approved_request_is_sent_later(project, site):
    model = Surfer(*SAVING, go_to("/hours"), "Nine to five.", "It is saved.")
    harness = browse(project, site, model, browser=NO_WAIT, more=rule())
    chat = harness.chat("web", actor=ANA)
    *_, call, card, end = await read(chat.stream("Save my name."))
    assert (card.call, card.tool, card.confirm, card.args) == (call.call, "browser.request", False, {})
    assert (end.result.status, end.result.pending) == ("waiting", [card])

    meanwhile = await chat.send("When are you open?")
    assert (meanwhile.output, meanwhile.pending, site.posts) == ("Nine to five.", [card], [])
    done = await harness.approve(card.approval, actor=BO, resume=True)
    assert (done.output, [post.fields["name"] for post in site.posts]) == ("It is saved.", ["Ana"])
    assert (await harness.approvals(), (await harness.audit_verify()).ok) == ([], True)


@pytest.mark.databases("postgres")
async def test_an_approver_who_answers_in_time_lets_the_same_reply_go_on(project, site):
    harness = browse(project, site, model := Surfer(*SAVING), browser=LONG_WAIT, more=rule())
    reply = asyncio.ensure_future(read(harness.chat("web", actor=ANA).stream("Save my name.")))
    await harness.approve((await next_approval(harness, reply)).id, actor=BO)
    assert kinds(await reply)[-5:] == ["call", "approval", "result", "text", "end"]
    assert (len(site.posts), "restarted" in model.sent) == (1, False)


async def test_a_request_whose_approval_expired_can_be_asked_for_again(project, site):
    model = Surfer(*SAVING, *SAVING)
    browse(project, site, model, flow='approval_for = "1h"', browser=NO_WAIT, more=rule())
    chat = load(project, model, clock=(clock := Clock())).chat("web", actor=ANA)
    first = await chat.send("Save my name.")
    clock.advance("2h")
    second = await chat.send("Try again.")
    assert (second.status, len(second.approvals), second.approvals != first.approvals) == ("waiting", 1, True)
