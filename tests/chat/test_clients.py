"""Vercel AI SDK's and AG-UI's own clients, in Node, against real servers."""

import json
import subprocess
import sys
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.agents import effects, final
from support.attachments import png
from support.chats import mounted, shop
from support.projects import BO

MODULES = Path(sys.prefix, "lib", "node_modules")


class Client:
    def __init__(self, protocol, process):
        self.protocol, self.process, self.server = protocol, process, None

    def __call__(self, step, **given):
        print(json.dumps({"step": step, "server": self.server, **given}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


@pytest.fixture(params=["ai-sdk", "ag-ui"])
def client(request):
    command = ["node", Path(__file__).with_name("client.mjs"), request.param, MODULES]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Client(request.param, process)
        process.kill()


@contextmanager
def serve(project, client, token):
    with project.start("serve", "--port", 0, "--json") as process:
        url = json.loads(process.stdout.readline())["url"]
        client.server = {"url": f"{url}/v1/chat/support", "headers": {"Authorization": f"Bearer {token}"}}
        try:
            yield
        finally:
            process.kill()


def test_a_confirmation_is_answered_after_the_server_was_killed(project, client):
    token = shop(project).cli("token", "add", "ana", "--role", "requester", "--json").one["secret"]
    with serve(project, client, token):
        held = client("say", text="pay 16.63")
    assert held == {
        "asks": ["Pay 16.63 back for order 7"],
        "texts": ["pay 16.63", "You get 16.63 back."],
        "results": [],
    }
    with serve(project, client, token):
        assert client("reload") == held
        paid = client("answer", approved=True)
        assert paid == {"asks": [], "texts": [*held["texts"], "That is done."], "results": ["done"]}
        assert client("pickUp") == client("reload") == paid
    assert effects(project) == [["pay_back", 7, 16.63]]


def test_a_customer_declines_types_past_a_card_and_hears_from_a_supervisor(project, client):
    with mounted(shop(project)) as (harness, url):
        client.server = {"url": url, "headers": {"X-Customer": "ana"}}
        client("say", text="pay 20")
        assert client("answer", approved=False)["results"] == ["declined"]
        client("say", text="pay 30")
        typed = client("say", text="Yes please", file=b64encode(png()).decode())
        assert (typed["asks"], typed["results"][-1]) == ([], "withdrawn")
        assert typed["texts"][-1] == "You said: Yes please [label.png]"
        client("say", text="pay 80")
        waiting = client("answer", approved=True)
        assert (waiting["asks"], waiting["results"][-1], effects(project)) == ([], "waiting", [])
        assert client("say", text="Any news?")["texts"][-1] == "You said: Any news?"
        harness.approve_sync(harness.approvals_sync()[0].id, actor=BO, resume=True)
        told = client("pickUp")
        assert (told["texts"][-3:], told["results"][-1]) == (
            ["Any news?", "You said: Any news?", "That is done."],
            "done",
        )
        assert client("reload") == {"asks": [], "texts": told["texts"], "results": ["declined", "withdrawn", "done"]}
        if client.protocol == "ag-ui":
            client("say", text="pay 20")
            client("answer", approved=True, editedArgs={"order": 7, "amount": 5})
            assert effects(project)[1:] == [["pay_back", 7, 5]]
    assert effects(project)[0] == ["pay_back", 7, 80]


def test_a_client_picks_up_a_reply_and_drops_text_that_was_withdrawn(project, client):
    lines = final("one two three four", pace=0.15), final("You get 99", stop="cut_off", pace=0.05), final("You get 9.")
    fault = {"fault": "failed", "text": "quota of account 4471"}
    with mounted(shop(project, *lines, fault, final("Yes."))) as (
        _,
        url,
    ):
        client.server = {"url": url, "headers": {"X-Customer": "ana"}}
        assert client("leave", text="Count")["texts"][-1] != "one two three four"
        assert client("pickUp")["texts"] == ["Count", "one two three four"]
        assert client("say", text="How much?")["texts"] == ["Count", "one two three four", "How much?", "You get 9."]
        assert client("say", text="Sure?")["error"] == "The assistant could not answer."
        again = client("retry") if client.protocol == "ai-sdk" else client("say", text="Sure?")
        assert again["texts"][-1] == "Yes."
