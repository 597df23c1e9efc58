"""The options of programs that run the rest of their arguments as a command."""

from typing import NamedTuple


class Options(NamedTuple):
    """An option that is not listed might take the next word, and so hides the program."""

    flags: str = ""
    """Letters of short options, then long ones."""
    valued: str = ""
    operands: int = 0
    """Words between the options and the program."""


_NPX = Options(
    "yq --yes --no --no-install --quiet --silent --offline --prefer-offline --workspaces --bun",
    "pw --package --workspace --prefix --registry",
)
_UV = Options(
    "qvmsnU --quiet --verbose --module --script --frozen --locked --offline --no-sync --no-project --no-cache --dev "
    "--no-dev --all-extras --all-groups --all-packages --active --isolated --exact --refresh --no-progress "
    "--no-default-groups --only-dev --no-editable --inexact --no-env-file --no-config --upgrade --reinstall --no-index "
    "--no-build --no-binary --no-build-isolation --no-sources --compile-bytecode --native-tls --managed-python "
    "--no-managed-python --no-python-downloads --gui-script --lfs",
    "pw --from --with --with-editable --with-requirements --python --extra --group --only-group --no-group --package "
    "--env-file --project --directory --index --no-extra --default-index --index-url --extra-index-url --find-links "
    "--index-strategy --keyring-provider --upgrade-package --resolution --prerelease --exclude-newer --link-mode "
    "--reinstall-package --refresh-package --cache-dir --config-file --color --python-platform --constraints",
)
_CONDA = Options("v --no-capture-output --live-stream", "np --name --prefix --cwd")
OF_PACKAGES = {
    **dict.fromkeys(("npx", "pnpx", "bunx", "npm exec", "npm x", "bun x", "pnpm dlx", "yarn dlx"), _NPX),
    **dict.fromkeys(("uvx", "uv tool run"), _UV),
    "pipx run": Options("q --quiet --no-cache", " --spec --python"),
}
"""These take a package, whose name may end in a version."""
RUNNERS = {
    **OF_PACKAGES,
    **dict.fromkeys(("builtin", "busybox", "nohup", "noglob", "unbuffer", "chronic", "corepack"), Options()),
    **dict.fromkeys(
        ("poetry run", "pipenv run", "pdm run", "hatch run", "rye run", "pixi run", "git bisect run"), Options()
    ),
    **dict.fromkeys(("bundle exec", "yarn exec", "rbenv exec", "pyenv exec", "asdf exec"), Options()),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), _CONDA),
    **dict.fromkeys(("chroot", "direnv exec", "rustup run"), Options(operands=1)),
    **dict.fromkeys(
        ("timeout", "gtimeout"), Options("v --foreground --preserve-status", "ks --kill-after --signal", 1)
    ),
    "caffeinate": Options("dimsu", "tw"),
    "command": Options("p"),
    "cross-env": Options(),
    "aws-vault exec": Options("n --no-session", "d --duration --region", 1),
    "doppler run": Options("", "pc --project --config"),
    "dotenvx run": Options("oq --overload --quiet", "fe --env-file --env"),
    "op run": Options(" --no-masking", " --env-file"),
    "doas": Options("n", "u"),
    "env": Options("i0v --ignore-environment", "uC --unset --chdir"),
    "exec": Options("cl", "a"),
    "flock": Options("sxenou --nonblock", "wE --timeout", 1),
    "ionice": Options("t", "cn"),
    "nice": Options("0123456789", "n --adjustment"),
    "pnpm exec": Options("r --recursive --parallel", "F --filter"),
    "setsid": Options("cfw"),
    "stdbuf": Options("", "ioe"),
    "strace": Options("cfttTvy", "eosp"),
    "sudo": Options("AbEHkKlnPSv --preserve-env --non-interactive", "ugpCDT --user --group --chdir"),
    "taskset": Options("ac", "", 1),
    "time": Options("apvl", "fo --format --output"),
    "uv run": _UV,
    "xargs": Options("0oprtxi --null --no-run-if-empty --verbose", "adEILnPsJ --max-args --max-procs --delimiter"),
    "xvfb-run": Options("a --auto-servernum", "ns"),
}
