"""The phrases that the manifests of several kinds of flow share."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from checkrein.core.values import dumps
from checkrein.manifest.schema import (
    Action,
    AgentManifest,
    BrowserManifest,
    GateUse,
    InvariantManifest,
    LookupUse,
    Manifest,
    MemberManifest,
    ModelUse,
    QuotaUse,
    RuleUse,
    SandboxManifest,
    ServerManifest,
    ToolUse,
)

_OF_THE_WORKSPACE = ("write_file", "edit_file", "shell", "search_files", "read_file")
_UNITS = {"d": "day", "h": "hour", "m": "minute", "s": "second", "ms": "millisecond"}
RUNGS = {
    "auto_approve": "is not held back",
    "request_more_info": "is sent back for more information",
    "human_review": "waits for a person's approval",
    "reject": "is rejected",
}


def count(number: int | str, noun: str) -> str:
    return f"{number} {noun}{'s' * (str(number) != '1')}"


def span(duration: str) -> str:
    number, unit = re.split("(?=[a-z])", duration, maxsplit=1)
    return count(number, _UNITS[unit])


def asks(lead: str, model: ModelUse) -> str:
    files = " and ".join({"images": "pictures", "pdfs": "PDFs"}[kind] for kind in model.attachments or ())
    return _where(lead, model) + (f" It is also sent any {files} that are attached." if files else "")


def _where(lead: str, model: ModelUse) -> str:
    if model.provider == "scripted":
        return f"{lead} {model.model}, a script or function that stands in for a model."
    if model.provider == "local":
        return f"{lead} {model.model}, which runs on the application's own machine."
    host = model.host or "the address that this provider's library is set up with"
    return f"{lead} {model.model} (provider: {model.provider}), and the data goes to {host}."


class Quoting(str):
    """A sentence around some code, with its parts, so that a page can set the code apart."""

    before: str
    code: str
    after: str
    rung: str | None
    """Where the code is a rule's condition. Otherwise it is JSON."""


def quoting(sentence: str, before: str, code: str, after: str = "", rung: str | None = None) -> Quoting:
    said = Quoting(sentence)
    said.before, said.code, said.after, said.rung = before, code, after, rung
    return said


def by_rule(rule: RuleUse, outcome: str) -> str:
    groups = f" It needs one member of each of: {', '.join(rule.approvers)}." if rule.approvers else ""
    when = " ".join(map(str.strip, rule.when.splitlines()))
    before, after = f'By the rule "{rule.id}", {outcome} when', f" {rule.reason}".rstrip() + groups
    return quoting(f"{before} {when}.{after}", before, rule.when.strip(), after.strip(), rule.then)


def calls(m: Manifest, names: list[str]) -> str:
    """Names that together are all of some kind are said as that kind."""
    kinds = {"any of the browser's tools": f"{m.name}.browser.*", "any of the workspace's tools": "*.workspace.*"}
    if m.team:
        kinds |= {f"any member's {tool}": f"*.workspace.{tool}" for tool in _OF_THE_WORKSPACE}
    for said, glob in kinds.items():
        kind = {action.name for action in m.authority.actions if fnmatchcase(action.name, glob)}
        if kind and kind <= set(names):
            names = [said, *(name for name in names if name not in kind)]
    return " or ".join(names)


def exceptions(action: Action) -> Iterator[str]:
    for entry in action.allow:
        yield f'By "{entry.id}", it can go ahead without a person when {entry.when}. The rules still apply.'


def _tool(tool: ToolUse, names: list[str]) -> str:
    if tool.timeout is None:
        return f"The tool {tool.name} hands a goal to {tool.source}."
    undo = f"can be undone by {tool.undo}" if tool.undo else "has no undo"
    which = f"Each of the tools {', '.join(names)}" if names[1:] else f"The tool {names[0]}"
    return (
        f"{which} ({tool.source}) {'only reads' if tool.read_only else f'can change things, and {undo}'}."
        f" It has {span(tool.timeout)}."
        + " If its outcome is unknown, it is run again without asking." * (tool.idempotent or tool.read_only)
        + " Its results count as untrusted text." * tool.untrusted
    )


def _browser(browser: BrowserManifest) -> Iterator[str]:
    yield f"Its browser can reach only {', '.join(browser.origins)}."
    for login in browser.logins:
        code = ", and a one-time code" * login.one_time_code
        how = f"by {login.handler}" if login.handler else f"with the secrets {', '.join(login.secrets)}{code}"
        if not (login.handler or login.secrets):
            how = "by a form that takes no secret"
        tries = count(login.attempts, "failed attempt")
        yield f"Code, never the model, signs in at {login.origin} {how}. After {tries} a person is asked."
    if browser.folder is None:
        yield "It can neither upload nor download files."
    else:
        yield f"Uploads come only from the folder {browser.folder}, and downloads go only there."


def _server(server: ServerManifest) -> Iterator[str]:
    which = "every tool" if "*" in server.tools else ", ".join(server.tools)
    where = f"the program {server.program}" if server.program else f"at {server.host}"
    yield f"It can call {which} of the MCP server {server.name} ({where}), which is sent the arguments."
    yield f"That server is {'not ' * (not server.trust_hints)}believed when it calls a tool read-only or idempotent."
    for table in server.tables:
        yield f"For {table.on}, the configuration sets {dumps(table.sets)}."


def tools_and_servers(agent: AgentManifest | MemberManifest) -> Iterator[str]:
    if agent.browser:
        yield from _browser(agent.browser)
    alike: dict[ToolUse, list[str]] = {}
    for tool in agent.tools:
        alike.setdefault(
            tool.model_copy(update={"name": ""}) if tool.source in ("browser", "workspace") else tool, []
        ).append(tool.name)
    yield from (_tool(tool, names) for tool, names in alike.items())
    for server in agent.servers:
        yield from _server(server)


def floors(m: Manifest, actions: list[Action]) -> Iterator[str]:
    free = [action.name for action in actions if action.floor == "auto_approve"]
    confirmed = [action.name for action in actions if action.name in (m.confirmations or ())]
    if unasked := [name for name in free if name not in confirmed]:
        yield f"A call of {calls(m, unasked)} can go ahead without a person, unless a rule holds it back."
    if confirmed:
        yield f"A call of {calls(m, confirmed)} always waits for the requester to confirm it."
    for action in (action for action in actions if action.name not in free):
        but = ", with these exceptions" * bool(action.allow)
        yield f"At best, a call of {action.name} {RUNGS[action.floor]}{but}."
        yield from exceptions(action)


def gates(uses: list[GateUse], end: str) -> Iterator[str]:
    for gate in uses:
        where = f" where {gate.counts_in} is set, and only informs elsewhere" if gate.counts_in else ""
        role = f"must pass before {end}{where}" if gate.blocking else "only informs"
        yield f"The {gate.kind} gate {gate.name} {role}.{f' It asks the model {gate.model}.' if gate.model else ''}"
        if gate.protects:
            yield f"A change to these files goes to a person before the gates run: {', '.join(gate.protects)}."
        if gate.allows_new:
            yield f"But these may be added freely, unless they steer a test runner: {', '.join(gate.allows_new)}."


def sandbox(walls: SandboxManifest) -> Iterator[str]:
    if walls.isolated:
        network = "no network, " * (not walls.hosts)
        yield f"Commands run in bubblewrap, with {network}no home folder, and only the workspace to write in."
        if walls.hosts:
            yield f"They can reach only these hosts, and each connection is recorded: {', '.join(walls.hosts)}."
        if walls.reads:
            yield f"They can also read: {', '.join(walls.reads)}."
    else:
        yield "There is NO sandbox. Commands have all the access to files and the network that Checkrein's user has."
    yield (
        f"One command has {span(walls.time)}, {walls.memory_mb} MB of memory, {walls.output_mb} MB of output, "
        f"and this many processes: {walls.processes}."
    )
    but = f" The configuration sets {', '.join(walls.variables)}." if walls.variables else ""
    yield f"Commands inherit no environment variable.{but}"


def lookup(m: Manifest, use: LookupUse) -> str:
    return (
        f"Rules on {calls(m, use.read_for)} read {use.name} from {use.get}, afresh before each effect. "
        f"It is never sent to a model. If it fails or takes over {span(use.timeout)}, those rules fire."
    )


def invariant(m: Manifest, one: InvariantManifest) -> str:
    groups = f", with an approval from {' and '.join(one.approvers)}" if one.approvers else ""
    return (
        f'The invariant "{one.id}" says that {calls(m, one.applies_to)} must come to at least {one.at_least}{groups}, '
        f"wherever `{one.when}` holds. `checkrein policy prove` checks that."
    )


def quota(m: Manifest, use: QuotaUse) -> str:
    adds = "counts each use" if use.amount == "1" else f"adds up {use.amount} over each use"
    each = f" for each {use.per}" if use.per else ""
    approvers = f", and needs one member of each of: {', '.join(use.approvers)}" if use.approvers else ""
    return (
        f'The quota "{use.id}" {adds} of {calls(m, use.applies_to)}, in all of a tenant\'s runs. '
        f"It allows {use.limit} within {span(use.window)}{each}. What would exceed that {RUNGS[use.then]}{approvers}."
    )
