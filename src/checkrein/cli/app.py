"""The commands, in the order in which help lists them."""

from typing import Annotated

import typer

from checkrein.cli import (
    audit,
    chat,
    check,
    control,
    decide,
    evals,
    hook,
    manifest,
    mcp_proxy,
    policy,
    records,
    report,
    run,
    serve,
    setup,
    suggest,
    worker,
    wrap,
)
from checkrein.cli.context import register


def _typer(help: str) -> typer.Typer:
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


app = _typer(
    "The model proposes; code, policy and people decide.\n\n"
    "Exit codes: 0 go ahead; 1 no; 2 a bad call, configuration or input; 3 not finished."
)


def _say_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"checkrein {version('checkrein')}", flush=True)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_say_version)] = False,
) -> None:
    pass


register(app, setup.init, setup.doctor, decide.decide, suggest.suggest, suggest.accept, suggest.undo)
register(app, check.check, evals.eval_, run.run, chat.chat, control.resume, control.signal, control.cancel)
register(app, control.approvals, control.approve, control.reject, control.login, control.off, control.on)
register(app, records.runs, records.show, records.costs, records.receipts, report.report, manifest.manifest)
register(app, serve.serve, worker.worker, mcp_proxy.mcp, hook.hook, hook.trust, wrap.wrap)

app.add_typer(_token := _typer("Who may use the console and the API."), name="token")
register(_token, serve.add, serve.list_, serve.revoke, serve.link)

app.add_typer(_audit := _typer("Evidence and retention."), name="audit")
register(_audit, audit.verify, audit.rebuild, audit.checkpoint, audit.key, audit.export, audit.prune, audit.copy)

app.add_typer(_policy := _typer("Try the rules, with no model."), name="policy")
register(_policy, policy.test, policy.replay, policy.prove, policy.diff)
