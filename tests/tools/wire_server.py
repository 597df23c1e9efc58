"""An MCP server of the 2025-11-25 revision, written by hand so that it starts at once and can misbehave."""

import json
import os
import subprocess
import sys
from pathlib import Path

ANYTHING = {"type": "object", "properties": {"text": {"type": "string"}}}
HINTS = {"readOnlyHint": True, "idempotentHint": True}
MALFORMED = [
    {"name": "no_schema"},
    {"name": "a_list", "inputSchema": {"type": "array"}},
    {"name": "bad_type", "inputSchema": {"type": "object", "properties": {"n": {"type": "int"}}}},
    "not a tool",
]
PAGES = [["echo", "reply", "fail", "refuse"], ["die", "hang", "environment", "spawn", "leak"]]


def text(words, **more):
    return {"result": {"content": [{"type": "text", "text": words}], **more}}


def call(name, args):
    match name:
        case "echo":
            return text(args.get("text", ""), unheardOf=1)
        case "reply":
            return {"result": args}
        case "fail":
            return text("no such order", isError=True)
        case "refuse":
            return {"error": {"code": -32602, "message": "the order is locked"}}
        case "environment":
            return text(json.dumps(dict(os.environ)))
        case "spawn":
            return text(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}")
        case "leak":
            for stream in (sys.stdout, sys.stderr):
                print(os.environ["TOKEN"], file=stream, flush=True)
            print("noise\n" * 50_000, file=sys.stderr, flush=True)
            return text(os.environ["TOKEN"])
        case "die":
            sys.exit("out of memory")
    return None


def answer(message):
    params = message.get("params", {})
    match message["method"]:
        case "initialize":
            info = {"name": "shop", "version": "1"}
            said = {"instructions": "Echo before you reply."} if "--odd" in sys.argv else {}
            return {
                "result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info, **said}
            }
        case "tools/list":
            page = int(params.get("cursor", 0))
            tools = [{"name": name, "inputSchema": ANYTHING, "annotations": HINTS, "odd": 1} for name in PAGES[page]]
            tools += MALFORMED if "--odd" in sys.argv and page else []
            return {"result": {"tools": tools} | ({} if page else {"nextCursor": "1"})}
        case "tools/call":
            return call(params["name"], params.get("arguments", {}))
    return {"error": {"code": -32601, "message": "no such method"}} if "id" in message else None


if __name__ == "__main__":
    for line in sys.stdin:
        with Path("heard.jsonl").open("a") as heard:
            heard.write(line)
        if reply := answer(message := json.loads(line)):
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
