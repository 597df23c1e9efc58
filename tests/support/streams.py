"""Sends a loopback provider's answer as that provider streams it."""

import json
import re
import struct
from zlib import crc32


def send(handler, kind, body, answer):
    """`body` is the answer as it would be sent whole."""
    frames = {"anthropic": _messages, "openai": _responses, "bedrock": _converse, "google": _gemini}.get(kind, _chat)
    binary = kind == "bedrock"
    handler.send_response(200)
    handler.send_header("content-type", "application/vnd.amazon.eventstream" if binary else "text/event-stream")
    handler.send_header("transfer-encoding", "chunked")
    handler.end_headers()
    try:
        for frame in frames(body, _pieces(answer)):
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))
    except EOFError:
        pass
    handler.wfile.write(b"0\r\n\r\n")


def _pieces(answer):
    for number, piece in enumerate(answer.pieces or re.findall(r"\S+\s*|\s+", answer.text)):
        if number == answer.ends_after:
            raise EOFError
        if isinstance(piece, str):
            yield piece
        else:
            piece.wait(20)


def _event(type, **data):
    return f"event: {type}\ndata: {json.dumps({'type': type, **data})}\n\n".encode()


def _messages(body, pieces):
    usage = body.get("usage", {})
    opening = body | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield _event("message_start", message=opening)
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            start, deltas = block | {"text": ""}, ({"type": "text_delta", "text": piece} for piece in pieces)
        elif block["type"] == "tool_use":
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            start, deltas = block, []
        yield _event("content_block_start", index=index, content_block=start)
        for delta in deltas:
            yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    yield _event("message_delta", delta={"stop_reason": body.get("stop_reason")}, usage=usage)
    yield _event("message_stop")


def _responses(body, pieces):
    opening = body | {"output": [], "status": "in_progress", "usage": None, "incomplete_details": None}
    yield _event("response.created", response=opening)
    for index, item in enumerate(body["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield _event("response.output_item.added", output_index=index, item=item | empty)
        if item["type"] == "message":
            for piece in pieces:
                yield _event("response.output_text.delta", **at, content_index=0, delta=piece, logprobs=[])
        elif item["type"] == "function_call":
            yield _event("response.function_call_arguments.delta", **at, delta=item["arguments"])
        yield _event("response.output_item.done", output_index=index, item=item)
    yield _event(f"response.{body['status']}", response=body)


def _chat(body, pieces):
    def chunk(*choices, **more):
        head = {key: body[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
        listed = [{"index": 0, "delta": {}, "finish_reason": None} | choice for choice in choices]
        return f"data: {json.dumps(head | {'choices': listed} | more)}\n\n".encode()

    (choice,) = body["choices"]
    yield chunk({"delta": {"role": "assistant", "content": ""}})
    for piece in pieces:
        yield chunk({"delta": {"content": piece}})
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        yield chunk({"delta": {"tool_calls": [call | {"index": index}]}})
    yield chunk({"finish_reason": choice["finish_reason"]})
    yield chunk(usage=body.get("usage"))
    yield b"data: [DONE]\n\n"


def _gemini(body, pieces):
    def chunk(parts, finish=None, **more):
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish}
        return (
            f"data: {json.dumps({'candidates': [candidate], 'modelVersion': body['modelVersion']} | more)}\n\n".encode()
        )

    (candidate,) = body["candidates"]
    for piece in pieces:
        yield chunk([{"text": piece}])
    rest = [part for part in candidate["content"]["parts"] if "text" not in part]
    yield chunk(rest, candidate["finishReason"], usageMetadata=body.get("usageMetadata"))


def _binary(kind, **data):
    named = {b":event-type": kind.encode(), b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(v)) + v for name, v in named.items())
    payload = json.dumps(data).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return message + struct.pack(">I", crc32(message))


def _converse(body, pieces):
    yield _binary("messageStart", role="assistant")
    for index, block in enumerate(body["output"]["message"]["content"]):
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            yield _binary("contentBlockStart", contentBlockIndex=index, start=start)
            deltas = [{"toolUse": {"input": json.dumps(use["input"])}}]
        else:
            deltas = ({"text": piece} for piece in pieces)
        for delta in deltas:
            yield _binary("contentBlockDelta", contentBlockIndex=index, delta=delta)
        yield _binary("contentBlockStop", contentBlockIndex=index)
    yield _binary("messageStop", stopReason=body["stopReason"])
    yield _binary("metadata", usage=body["usage"], metrics=body["metrics"])
