"""The commands, in the order in which help lists them."""

from importlib import import_module
from typing import Annotated

import typer

from checkrein.cli.context import register

# Each is `module.function`, in this package.
_COMMANDS = (
    *("setup.init", "setup.doctor", "decide.decide", "suggest.suggest", "suggest.accept", "suggest.undo"),
    *("check.check", "evals.eval_", "run.run", "chat.chat", "control.resume", "control.signal", "control.cancel"),
    *("control.approvals", "control.approve", "control.reject", "control.login", "control.off", "control.on"),
    *("records.runs", "records.show", "records.costs", "records.receipts", "report.report", "manifest.manifest"),
    *("serve.serve", "worker.worker", "mcp_proxy.mcp", "hook.hook", "hook.trust", "wrap.wrap"),
)
_GROUPS = {
    "token": ("Manage access tokens for the console and the API.", "serve", "add list_ revoke link"),
    "audit": ("Verify, export and prune the journal.", "audit", "verify rebuild checkpoint key export prune copy"),
    "policy": ("Test and prove the rules, without calling a model.", "policy", "test replay prove diff"),
}
"""For each, its help, its module and its functions."""


def build_app(first_word: str | None = None) -> typer.Typer:
    """Where `first_word` names a command or a group, no other is imported or added."""
    commands = {function.rstrip("_"): (module, function) for module, function in (one.split(".") for one in _COMMANDS)}
    wanted = {first_word} if first_word in commands or first_word in _GROUPS else {*commands, *_GROUPS}
    app = _typer(
        "The model proposes; code, policy and people decide.\n\n"
        "Exit codes: 0 done; 1 no success; 2 a wrong command, configuration or input; 3 not finished."
    )
    app.callback()(_options)
    for name, (module, function) in commands.items():
        if name in wanted:
            _add(app, module, function)
    for name, (help, module, functions) in _GROUPS.items():
        if name in wanted:
            app.add_typer(group := _typer(help), name=name)
            _add(group, module, *functions.split())
    return app


def _add(app: typer.Typer, module: str, *functions: str) -> None:
    register(app, *(getattr(import_module(f"checkrein.cli.{module}"), function) for function in functions))


def _typer(help: str) -> typer.Typer:
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def _say_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"checkrein {version('checkrein')}", flush=True)
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_say_version)] = False,
) -> None:
    pass
