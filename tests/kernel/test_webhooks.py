import asyncio
import json
import logging
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from checkrein import Actor, ConfigError, StoreError
from checkrein.journal import outbox
from checkrein.testing import Clock
from checkrein.worker import webhook_delivery

from support.agents import agent, call, calls, final
from support.journals import sql
from support.projects import ANA, BO, PRODUCTION_RULE, answer, request, says
from support.workers import until, working

KEY = "whsec_" + b64encode(b"a made-up key for these tests").decode()
SECRETS = '\n[secrets]\nkey = { env = "HOOK_KEY" }\naddress = { env = "HOOK_URL" }\n'


class Receiver(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hidden-path"
        self.got, self.status, self.reply_headers, self.may_answer = [], 204, {}, threading.Event()
        self.may_answer.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    @property
    def messages(self):
        return [Webhook(KEY).verify(body, headers) for headers, body in self.got]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.got.append((dict(self.headers), self.rfile.read(int(self.headers.get("content-length", 0)))))
        self.server.may_answer.wait()
        self.send_response(self.server.status)
        for name, value in self.server.reply_headers.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *words):
        pass


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as server:
        monkeypatch.setenv("HOOK_KEY", KEY)
        monkeypatch.setenv("HOOK_URL", server.url)
        yield server


def hook(more=""):
    return f'{SECRETS}[webhooks.ops]\nurl_secret = "address"\nsecret = "key"\n{more}\n'


async def send(*harnesses):
    async def one(harness):
        async with working(harness):
            pass

    await asyncio.gather(*map(one, harnesses))


def unsent(harness):
    return outbox.backlog(harness._kernel.journal.database)


async def test_a_wait_and_an_end_are_signed_hold_no_content_and_outlive_their_process(project, receiver):
    lines = calls(call("refund", order=7, amount=98765.4)), final("private answer")
    harness = agent(project, *lines, more=hook('console = "https://console.example/"')).load()
    held = await harness.run("support", "private goal", actor=ANA)
    await harness.approve(held.approvals[0], actor=BO, reason="private reason", resume=True)
    await harness.off("support", actor=BO)
    await harness.close()

    await send(project.load())

    opened, ended = sorted(receiver.messages, key=lambda message: message["type"])
    assert (opened["type"], opened["data"]["tool"]) == ("approval.opened", "refund")
    assert opened["data"]["url"] == f"https://console.example/approvals/{held.approvals[0]}"
    assert (ended["type"], ended["data"]["run"], ended["data"]["status"]) == ("run.ended", held.run, "done")
    assert not any(word in body for _, body in receiver.got for word in (b"private", b"98765.4"))
    assert unsent(harness) == {}
    headers, body = receiver.got[0]
    with pytest.raises(WebhookVerificationError):
        Webhook(KEY).verify(body.replace(b"ana", b"eve"), headers)


@pytest.mark.parametrize(
    ("setting", "types"),
    [
        ("", ["approval.opened", "run.waiting"]),
        ('events = "run.waiting"', ["run.waiting"]),
        ('flows = "other"\n[decisions.other]\nmodel = "main"\ninstructions = "No."\ninput = "request.schema.json"', []),
    ],
)
async def test_a_webhook_gets_the_events_and_flows_that_it_names(project, receiver, setting, types):
    harness = project.decision(says(answer("request_more_info")), more=PRODUCTION_RULE + hook(setting)).load()
    for environment in ("production", "staging"):
        await harness.decide("infra", request(environment=environment), actor=ANA)
    await send(harness)
    assert sorted(message["type"] for message in receiver.messages) == types


async def test_an_event_is_not_recorded_without_its_message(project, receiver):
    harness = project.decision(more=hook()).load()
    await harness.runs()
    sql(project, "DROP TABLE outbox")
    with pytest.raises(StoreError):
        await harness.decide("infra", request(), actor=ANA)
    assert [run.status for run in await harness.runs()] == ["interrupted"]
    assert (await project.decision().load().decide("infra", request(), actor=ANA)).status == "done"


async def test_a_message_is_retried_with_back_off_under_one_id_and_then_given_up(project, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    harness = project.decision(more=hook()).load(clock=(clock := Clock()))
    await harness.decide("infra", request(), actor=ANA)
    receiver.status = 500
    await send(harness)
    for attempts, pause in enumerate(webhook_delivery.PAUSES, 1):
        clock.advance(f"{pause - 1}s")
        await send(harness)
        assert len(receiver.got) == attempts
        clock.advance("1s")
        await send(harness)
    assert len(receiver.messages) == 11
    assert len({headers["webhook-id"] for headers, _ in receiver.got}) == 1
    assert unsent(harness) == {}
    assert "given up after 11 attempts: the answer was 500" in caplog.text
    assert "hidden-path" not in caplog.text


async def test_a_redirect_is_not_followed_and_retry_after_is_kept(project, receiver):
    harness = project.decision(more=hook()).load(clock=(clock := Clock()))
    await harness.decide("infra", request(), actor=ANA)
    with Receiver() as elsewhere:
        receiver.status, receiver.reply_headers = 307, {"location": elsewhere.url, "retry-after": "100"}
        for expected in (1, 1, 2):
            await send(harness)
            assert len(receiver.got) == expected
            clock.advance("50s")
        assert elsewhere.got == []


async def test_a_silent_receiver_holds_up_no_other_and_a_dead_senders_claim_lapses(project, receiver):
    with Receiver() as other:
        second = f'[webhooks.other]\nurl = "{other.url}"\nsecret = "key"'
        harness = project.decision(more=hook(second)).load(clock=(clock := Clock()))
        await harness.decide("infra", request(), actor=ANA)
        receiver.may_answer.clear()
        worker = asyncio.create_task(harness.worker())
        await until(lambda: receiver.got and unsent(harness) == {"ops": (1, 1)})
        worker.cancel()
        await asyncio.wait([worker])
        receiver.may_answer.set()
        clock.advance("1m")
        await send(harness)
        assert (len(receiver.messages), len(other.messages), unsent(harness)) == (2, 1, {})


async def test_a_receiver_that_never_answers_is_a_miss(project, receiver, monkeypatch, caplog):
    monkeypatch.setattr(webhook_delivery, "TIMEOUT", 0.05)
    harness = project.decision(more=hook()).load()
    await harness.decide("infra", request(), actor=ANA)
    receiver.may_answer.clear()
    await send(harness)
    assert "is sent again in 5s: no answer came" in caplog.text


async def test_senders_side_by_side_send_each_message_once(project, receiver):
    harness = project.decision(more=hook()).load()
    runs = [(await harness.decide("infra", request(), actor=ANA)).run for _ in range(40)]
    await asyncio.gather(*(asyncio.to_thread(asyncio.run, send(project.load())) for _ in range(3)))
    assert sorted(message["data"]["run"] for message in receiver.messages) == runs


async def test_a_name_stays_text_in_a_slack_message(project, receiver):
    slack = f'{SECRETS}[webhooks.chat]\nurl_secret = "address"\nformat = "slack"\nconsole = "https://console.example"'
    harness = project.decision(more=PRODUCTION_RULE + slack).load()
    held = await harness.decide("infra", request(environment="production"), actor=Actor("<!channel> & *co*"))
    await send(harness)
    [(_, body)] = receiver.got
    words, link = (block["text"] for block in json.loads(body)["blocks"])
    assert words["type"] == "plain_text"
    assert words["text"].startswith("infra waits for approval. Asked by &lt;!channel&gt; &amp; *co*.")
    assert b"<!channel>" not in body
    assert link["text"] == f"<https://console.example/approvals/{held.approvals[0]}|Open in Checkrein>"


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [("HOOK_KEY", "", "is empty"), ("HOOK_KEY", "hunter2", "must be whsec_"), ("HOOK_URL", "nowhere", "must be an")],
)
async def test_with_a_bad_secret_messages_are_kept_and_doctor_says_why(
    project, receiver, monkeypatch, variable, value, said
):
    monkeypatch.setenv(variable, value)
    harness = project.decision(more=hook()).load()
    await harness.decide("infra", request(), actor=ANA)
    await send(harness)
    assert (receiver.got, unsent(harness)) == ([], {"ops": (1, 0)})
    [checkup] = [found for found in await harness.doctor() if found.check == "webhooks.ops"]
    assert (checkup.status, said in checkup.message) == ("problem", True)


async def test_the_messages_of_a_removed_webhook_are_dropped_after_a_week(project, receiver):
    await project.decision(more=hook()).load().decide("infra", request(), actor=ANA)
    harness = project.decision().load(clock=(clock := Clock()))
    for left in ({"ops": (1, 0)}, {}):
        async with working(harness):
            await asyncio.sleep(0.05)
        assert unsent(harness) == left
        clock.advance("8d")


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('secret = "key"', "either url or url_secret"),
        ('url_secret = "address"', "needs secret"),
        ('url_secret = "address"\nsecret = "kee"', 'did you mean "key"'),
        ('url = "ftp://127.0.0.1/"\nsecret = "key"', "must be an http"),
        ('url = "http://ana:pw@127.0.0.1/"\nsecret = "key"', "no user name"),
        ('url_secret = "address"\nsecret = "key"\nflows = "infro"', 'did you mean "infra"'),
        ('url_secret = "address"\nsecret = "key"\nevents = "run.end"', "run.ended"),
    ],
)
def test_a_bad_webhook_fails_the_load(project, table, said):
    with pytest.raises(ConfigError, match=said):
        project.decision(more=f"{SECRETS}[webhooks.ops]\n{table}").load()
