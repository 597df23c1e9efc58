"""Loopback servers that answer as Anthropic, OpenAI, Bedrock, Gemini and Ollama do, and refuse what they refuse.

with Provider("anthropic") as server:
    server.queue(Failure(429, headers={"retry-after": "1"}), Answer('{"risk": "low"}'))
    config = server.config(retries=1)  # or server.use and server.url, for a file
    ...
    assert server.requests[1].body["max_tokens"] == 16000
"""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from checkrein.config import ModelConfig
from checkrein.core.money import Tokens

from support import streams
from support.provider_rules import ProviderRules

MODELS = {
    "anthropic": "claude-sonnet-4-6",
    "openai": "gpt-5.4",
    "openai-chat": "gpt-4.1",
    "bedrock": "us.anthropic.claude-sonnet-4-6",
    "ollama": "qwen3",
    "google": "gemini-3-flash-preview",
}
KINDS = list(MODELS)
_PATHS = {"anthropic": "/v1/messages", "openai": "/v1/responses", "bedrock": "/converse", "google": "enerateContent"}
_STOPS = {
    "anthropic": {"finished": "end_turn", "calls": "tool_use", "cut_off": "max_tokens", "refused": "refusal"},
    "openai": {
        "finished": "completed",
        "calls": "completed",
        "cut_off": "max_output_tokens",
        "refused": "content_filter",
    },
    "bedrock": {
        "finished": "end_turn",
        "calls": "tool_use",
        "cut_off": "max_tokens",
        "refused": "guardrail_intervened",
    },
    "google": {"finished": "STOP", "calls": "STOP", "cut_off": "MAX_TOKENS", "refused": "SAFETY"},
    "chat": {"finished": "stop", "calls": "tool_calls", "cut_off": "length", "refused": "content_filter"},
}
_AWS_ERRORS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    500: "InternalServerException",
    503: "ServiceUnavailableException",
}
_ids = count(1_000_000)
"""All of one length, so that the same run has prompts of the same size."""


@dataclass(kw_only=True)
class _Queued:
    delay: float = 0
    """Seconds to wait first. Closing the server ends the wait."""
    headers: dict = field(default_factory=dict)


@dataclass
class Answer(_Queued):
    text: str = ""
    calls: list | tuple = ()
    """Pairs of a name as the provider knows it, and arguments: a dict, or raw text."""
    stop: str | None = "finished"
    """`finished`, `cut_off` or `refused`. Anything else is sent as it is, and None is left out."""
    tokens: Tokens | None = field(default_factory=lambda: Tokens(100, 20))
    blocks: list | tuple = ()
    """The provider's own blocks, such as thinking, to go before the text."""
    pieces: list | None = None
    """In a stream, what the text comes in. By default, words. A threading.Event among them is waited for."""
    ends_after: int | None = None
    """The stream stops after this many pieces, as if it were whole."""


@dataclass
class Failure(_Queued):
    status: int
    message: str = "it went wrong"
    code: str | None = None


@dataclass
class Raw(_Queued):
    body: bytes | dict
    status: int = 200


@dataclass
class Hangup(_Queued):
    """Reads the request, then closes the connection."""


@dataclass
class Request:
    path: str
    headers: Message
    body: dict


class Provider:
    def __init__(self, kind, *replies, default=None, model=None):
        """`default` answers once the queue is empty. Any reply may be a function of the Request."""
        self.kind = kind
        self.model = model or MODELS[kind]
        self.use = f"{kind}:{self.model}"
        self.refused = []
        """Why each request that the real provider would not take was answered with a 400."""
        self._rules = ProviderRules(kind, self.model)
        self.requests = []
        self.default = default or Failure(400, "the test queued no reply")
        self._replies = deque(replies)
        self._closed = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        root = f"http://127.0.0.1:{self._server.server_port}"
        self.url = root if kind in ("anthropic", "bedrock", "google") else f"{root}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def queue(self, *replies):
        self._replies.extend(replies)

    def config(self, **settings):
        return ModelConfig(**{"use": self.use, "base_url": self.url, **settings})

    def _next(self, request):
        self.requests.append(request)
        if (
            not request.path.partition("?")[0]
            .removesuffix("-stream")
            .endswith(_PATHS.get(self.kind, "/v1/chat/completions"))
        ):
            return Failure(404, "no such path")
        if why := self._rules.refusal(request.body):
            self.refused.append(why)
            return Failure(400, why, None if self.kind == "bedrock" else "invalid_request_error")
        try:
            reply = self._replies.popleft()
        except IndexError:
            reply = self.default
        reply = reply(request) if callable(reply) else reply
        self._rules.answered(request.body, getattr(reply, "blocks", ()))
        return Hangup() if self._closed.wait(reply.delay) else reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        provider = self.server.provider
        sent = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = provider._next(Request(self.path, self.headers, sent))
        if isinstance(reply, Hangup):
            self.close_connection = True
            return
        headers = {"content-type": "application/json"}
        if isinstance(reply, Failure):
            body = _error(provider.kind, reply, headers)
        else:
            body = reply.body if isinstance(reply, Raw) else body_of(provider.kind, reply)
        if isinstance(reply, Answer) and (sent.get("stream") or self.path.endswith(("-stream", "alt=sse"))):
            streams.send(self, provider.kind, body, reply)
            return
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(getattr(reply, "status", 200))
        for name, value in {**headers, **reply.headers, "content-length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def body_of(kind, answer):
    """The JSON of an answer, for a test that changes it and queues it as Raw."""
    stop = "calls" if answer.calls and answer.stop == "finished" else answer.stop
    stop = _STOPS.get(kind, _STOPS["chat"]).get(stop, stop)
    calls = [(f"call_{next(_ids)}", name, args) for name, args in answer.calls]
    render = {"anthropic": _messages, "openai": _responses, "bedrock": _converse, "google": _gemini}.get(kind, _chat)
    return {key: value for key, value in render(answer, calls, stop).items() if value is not None}


def _error(kind, failure, headers):
    if kind == "bedrock":
        headers["x-amzn-errortype"] = failure.code or _AWS_ERRORS.get(failure.status, "UnknownError")
        return {"message": failure.message}
    if kind == "google":
        return {"error": {"code": failure.status, "message": failure.message, "status": failure.code or "UNKNOWN"}}
    error = {"type": failure.code or "api_error", "message": failure.message}
    if kind == "anthropic":
        return {"type": "error", "error": error}
    return {"error": {**error, "param": None, "code": failure.code}}


def _as_text(args):
    return args if isinstance(args, str) else json.dumps(args)


def _messages(answer, calls, stop):
    text = [{"type": "text", "text": answer.text}] if answer.text else []
    uses = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls]
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return {
        "id": f"msg_{next(_ids)}",
        "type": "message",
        "role": "assistant",
        "model": MODELS["anthropic"],
        "content": [*answer.blocks, *text, *uses],
        "stop_reason": stop,
        "usage": answer.tokens and dict(zip(names, answer.tokens, strict=True)),
    }


def _converse(answer, calls, stop):
    text = [{"text": answer.text}] if answer.text else []
    uses = [{"toolUse": {"toolUseId": id, "name": name, "input": args}} for id, name, args in calls]
    names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
    tokens = answer.tokens
    return {
        "output": {"message": {"role": "assistant", "content": [*answer.blocks, *text, *uses]}},
        "stopReason": stop,
        "usage": tokens and {**dict(zip(names, tokens, strict=True)), "totalTokens": sum(tokens)},
        "metrics": {"latencyMs": 1},
    }


def _gemini(answer, calls, stop):
    text = [{"text": answer.text}] if answer.text else []
    uses = [{"functionCall": {"id": id, "name": name, "args": args}} for id, name, args in calls]
    if uses:
        uses[0]["thoughtSignature"] = "c2lnbmVk"
    tokens = answer.tokens
    return {
        "candidates": [{"content": {"role": "model", "parts": [*answer.blocks, *text, *uses]}, "finishReason": stop}],
        "modelVersion": MODELS["google"],
        "responseId": f"r{next(_ids)}",
        "usageMetadata": tokens
        and {
            "promptTokenCount": tokens.input + tokens.cache_read + tokens.cache_write,
            "cachedContentTokenCount": tokens.cache_read,
            "candidatesTokenCount": tokens.output - tokens.output // 2,
            "thoughtsTokenCount": tokens.output // 2,
            "totalTokenCount": sum(tokens),
        },
    }


def _openai_usage(tokens, input, output):
    """Unlike the other two, OpenAI counts cached tokens inside the input."""
    return tokens and {
        input: tokens.input + tokens.cache_read + tokens.cache_write,
        f"{input}_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
        output: tokens.output,
        f"{output}_details": {"reasoning_tokens": 0},
        "total_tokens": sum(tokens),
    }


def _responses(answer, calls, stop):
    content = [{"type": "output_text", "text": answer.text, "annotations": []}]
    message = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "status": "completed"}
    uses = [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": _as_text(args)}
        for id, name, args in calls
    ]
    incomplete = stop in ("max_output_tokens", "content_filter")
    return {
        "id": f"resp_{next(_ids)}",
        "object": "response",
        "created_at": 1_790_000_000,
        "model": MODELS["openai"],
        "status": "incomplete" if incomplete else stop,
        "incomplete_details": {"reason": stop} if incomplete else None,
        "output": [*answer.blocks, *([{**message, "content": content}] if answer.text else []), *uses],
        "usage": _openai_usage(answer.tokens, "input_tokens", "output_tokens"),
    }


def _chat(answer, calls, stop):
    message = {"role": "assistant", "content": answer.text or None, "refusal": None}
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": _as_text(args)}}
            for id, name, args in calls
        ]
    return {
        "id": f"chatcmpl-{next(_ids)}",
        "object": "chat.completion",
        "created": 1_790_000_000,
        "model": MODELS["openai-chat"],
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": _openai_usage(answer.tokens, "prompt_tokens", "completion_tokens"),
    }
