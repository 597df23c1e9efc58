"""What must hold for each reader that Checkrein has of its own, whatever the bytes. No shell line is ever run."""

import asyncio
import json
import re
from contextlib import contextmanager, suppress
from datetime import date, datetime, time

from pydantic import BaseModel

from checkrein.core.contracts import Contract
from checkrein.core.prompts import Prompt, Reply, ToolCall
from checkrein.core.secrets import Secrets
from checkrein.core.values import dumps, to_value
from checkrein.files.csv_columns import CsvFormat
from checkrein.files.csv_requests import CsvError, read_csv
from checkrein.files.front_matter import Unreadable, read_data
from checkrein.flows.decision import DEFAULT_ANSWER
from checkrein.gates.contract.lines import Lines
from checkrein.kernel.replies import judge
from checkrein.models import actions
from checkrein.shell import read_line

from support.hosts import EVENTS, HOSTS, SHELL, Host, hear
from support.projects import answer

SECRET = "paper-boats-42"
GUARD = """
[guard]
protect = ["tests/**"]

[[rules]]
id = "no-clean"
on = "shell"
when = 'command.program == "git" && "clean" in command.args'
then = "reject"
"""


@contextmanager
def front_matter(_project):
    def check(data):
        text = re.sub("\r\n?", "\n", data.decode("utf-8-sig", "ignore"))
        for name in ("post.md", "data.yaml", "data.toml", "data.json"):
            try:
                read = read_data(name, text)
            except Unreadable as error:
                assert 1 <= error.line <= len(text.splitlines()) + 2  # noqa: PT017
                continue
            assert read.before + read.text + read.after == text
            assert [to_value(value) for value in read.values] == read.values
            assert Lines(read, len(read.values) - 1).of(()) >= 1
            assert read.values == [{}] or read_data(name, read.rewritten(read.values)).values == read.values

    yield (
        check,
        [
            "---\ntitle: \"A \\u00e9 \\x41\"\ntags: [a, 'b']\ndate: 2026-01-31\nn: -1.5e30\n---\nBody\n",
            "---\nbase: &b {x: 1, y: ~}\nmore:\n  <<: *b\n  z: !!str 007\ntext: |\n  one\n  two\n...\n",
            '+++\ntitle = "A\\t"\nat = 2026-01-31T09:00:00Z\nn = 0x1f\n[[links]]\nto.x = [1.5, true]\n+++\nBody',
            "%YAML 1.1\n---\n- ? a\n  : >-\n    b\n--- # two\n- 1\n",
            '{"title": "A \\ud83d\\ude00", "n": [1e5, null, {}]}',
            '{"title": "A", "n": [1]}\nBody',
            '---\ntitle: "A\\u2028  b"\n---\n',
            '---json\n{"title": "A"}\n---\nBody',
            '---\ntitle: "A \\x82 \\uffff"\n---\n',
            '+++\ntitle = "A \\u007f"\n+++\n',
            "---json\n---\nBody",
            "---\n\v\n---\nBody",
        ],
    )


class Address(BaseModel):
    city: str


class Order(BaseModel):
    id: int
    amount: float | None = None
    paid: bool = False
    due: date | datetime | None = None
    at: time | None = None
    tags: list[str] = []
    to: Address | None = None


@contextmanager
def csv(_project):
    schema = Order.model_json_schema()

    def check(data):
        text = re.sub("\r\n?", "\n", data.decode("utf-8-sig", "ignore")).replace("\0", "")
        for stated in ((), ("dmy", ",")):
            with suppress(CsvError):
                rows = read_csv(text, CsvFormat(schema, *stated))
                lines = [line for line, _ in rows]
                assert lines == sorted(set(lines))
                assert 1 < lines[0] <= lines[-1] <= text.count("\n") + 1
                assert all(isinstance(row, ValueError) or to_value(row) == row for _, row in rows)

    yield (
        check,
        [
            'id,amount,paid,due\n1,"1,200.50",TRUE,2026-01-31\n2,-3e2,no,1/31/2026 9:00 PM\n',
            "Orders\n\nID;Amount;Due;At\n1;1.200,50;31.01.2026;09:30\n2;(4,5);31 Jan 2026;9:30:15\n",
            'id\ttags\tto.city\n1\t"[""a"", ""b""]"\t"Two\nlines"\n',
            ",id,due,amount\n0,7,2026-01-31 09:00:00 +0100,12%\n,id,due,amount\n1,8,,$5\n",
        ],
    )


@contextmanager
def answers(_project):
    contract, secrets = Contract(DEFAULT_ANSWER), Secrets({"key": "KEY"}, {"KEY": SECRET})

    def check(data):
        text = data.decode(errors="surrogateescape")
        plain = Reply(text=text, stop="finished")
        called = Reply(text="", calls=(ToolCall("1", "pay", text),), stop="finished")
        for reply in (plain, called, actions._read(plain, Prompt("", [], contract.schema))):
            result = judge(reply, contract, True, secrets)
            outcome, content = result.outcome, result.content
            assert SECRET.encode() not in dumps(secrets.scrub(content)).encode()
            assert (outcome == "ok") == ("value" in content or "calls" in content)
            for _, _, args in content.get("calls", ()):
                assert SECRET not in dumps(json.loads(args))
            if value := content.get("value"):
                assert value.keys() == answer().keys()
                assert type(value["confidence"]) in (int, float)
                assert 0 <= value["confidence"] <= 1
                # Nothing was repaired: from the first brace to the last, it is the value.
                said = secrets.scrub(reply.text)
                written = json.JSONDecoder().raw_decode(said, said.index("{"))[0]
                assert written["recommended_action"].strip().casefold() == value["recommended_action"]
                assert written["reason"] == value["reason"]

    good = json.dumps(answer(reason=f"é \n {SECRET}"))
    yield (
        check,
        [
            good,
            f"Here:\n```json\n{good}\n```\nDone.",
            f'{{"answer": {good}}}',
            '{"tool": "pay", "args": {"to": ["\\u0070aper-boats-42", 1e3, null, "\\ud83d\\ude00"]}}',
        ],
    )


@contextmanager
def hooks(project):
    project.write("checkrein.toml", GUARD)
    project.write("tests/test_a.py", "one")
    hosts = [Host(project, name) for name in HOSTS]

    def check(data):
        host, payload, fields = hosts[data[0] % len(hosts) if data else 0], data[1:], {}
        # A glob could search the whole disk.
        if re.search(rb"[*?]|\\u00(2a|3f)", payload, re.IGNORECASE):
            return
        said = runner.run(host.raw(payload))
        (said.stdout + said.stderr).encode()
        heard = hear(said)
        assert not re.search(r"not allowed: \w+Error: ", heard.reason)
        with suppress(ValueError, RecursionError):
            fields = json.loads(payload)
        match fields:
            case {"hook_event_name": event, "tool_name": tool, "tool_input": {"command": "git clean -f"}}:
                assert heard.decision == "deny" or (event, tool) != (EVENTS[host.name][1], SHELL[host.name])
            case {"hook_event_name": event, "tool_name": "Write", "tool_input": {"file_path": "checkrein.toml"}}:
                elsewhere = str(project.root) != fields.get("cwd")
                assert heard.decision != "pass" or event != EVENTS[host.name][1] or elsewhere
        if heard.decision == "pass" and not fields:
            assert b'"hook_event_name"' in payload

    def payloads(host):
        start, call, stop = EVENTS[host.name]
        yield host.payload(start)
        yield host.payload(stop, stop_hook_active=False, loop_count=0, last_assistant_message="Done.")
        for tool, args in [
            (SHELL[host.name], {"command": "git clean -f"}),
            (SHELL[host.name], {"command": "cd tests && echo é > b.py", "workdir": "."}),
            ("Write", {"file_path": "checkrein.toml", "content": "x"}),
            ("Edit", {"file_path": "tests/test_a.py", "old_string": "one", "new_string": "two"}),
            ("read_many_files", {"paths": ["tests/test_a.py", "\0"]}),
            ("mcp__files__list", '{"depth": [1.5, null, "\\ud83d\\ude00"]}'),
        ]:
            yield host.payload(call, tool_name=tool, tool_input=args)

    with asyncio.Runner() as runner:
        yield check, [bytes([number]) + payload for number, host in enumerate(hosts) for payload in payloads(host)]
        for host in hosts:
            runner.run(host.hooks.close())


@contextmanager
def shell(_project):
    def shows(text, program):
        line = read_line(text)
        return line.doubt or program in [command.for_rules()["program"] for command in line.commands]

    def check(data):
        text = data.decode(errors="replace")
        if shows(text, None):
            return
        # With nothing to quote it or comment it out, a substitution runs wherever it stands.
        if re.search(r"(?<!\$)\$\(canary\)", text) and not re.search(r"['\\#`]|<<", text):
            assert shows(text, "canary")
        assert shows(f"first\n{text}", "first")
        assert shows(f"{text}\n\nlast", "last")

    yield (
        check,
        [
            'ls -l "$(canary)" | head -n 1 > out 2>&1 && rm -rf {a,b}/c || exit',
            'A=1 env -i B=${x:-$(canary)} sudo -u me timeout 5 sh -c "git -C d clean -f"',
            "for f in a $(canary); do [[ $f =~ ^(a|b)$ ]] && cp $f d/; done",
            "case $x in a|$(canary)) cd /; (touch y) ;; esac; f() { local a=(1 $(canary)); }",
            "cat <<EOF | python -\n$(canary) `id`\nEOF\n",
            "if test -f a; then echo $((1 + $(canary))) ${a[$(canary)]/b/c}; else ! time { :; }; fi",
            "find . -name '*.py' -exec sed -i s/a/b/ {} + | xargs -I{} eval $'ec\\x68o' # note",
            "while read -r a; do tee >(cat) <<< $(canary); done < <(ls) & ((i++))",
        ],
    )


READERS = {reader.__name__: reader for reader in (front_matter, csv, answers, hooks, shell)}
"""Each yields its check, which takes bytes, and the inputs to start from."""
