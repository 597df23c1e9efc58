"""Programs that run a command elsewhere: in a container, in a cluster or on another machine."""

from typing import NamedTuple


class Remote(NamedTuple):
    """How to find the command among such a program's arguments."""

    valued: str
    """The options whose value is the next word."""
    operands: int = 1
    """Words between the options and the command, such as a host's name."""
    as_text: bool = False
    """Whether the command goes to a shell."""


_CONTAINER = Remote(
    "-e --env --env-file -u --user -w --workdir -v --volume -p --publish --name --network --net --mount --entrypoint "
    "--platform -l --label --index --add-host --link -m --memory --cpus --gpus --volumes-from -h --hostname"
)
_POD = Remote("-c --container -n --namespace --context")
_APP = Remote("-a --app -r --remote -s --service -e --environment", 0, as_text=True)
REMOTES = {
    "ssh": Remote("-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -R -S -W -w", as_text=True),
    **{
        f"{program} {verb}": _CONTAINER
        for engine in ("docker", "podman", "nerdctl")
        for program in (engine, f"{engine} container", f"{engine} compose", f"{engine}-compose")
        for verb in ("exec", "run")
    },
    **dict.fromkeys(("kubectl exec", "oc exec", "oc rsh"), _POD),
    **dict.fromkeys(("heroku run", "railway run", "ddev exec"), _APP),
}
_BEFORE_THE_VERB = (
    "-f --file -p --project-name --profile --env-file --project-directory -H --host --context -n --namespace "
    "--kubeconfig"
)


def remote_command(program: str, args: list[str]) -> tuple[int, bool] | None:
    """Where the command starts among the arguments, and whether it is text for a shell."""
    name, place = program, 0
    while name not in REMOTES:
        if place >= len(args) or not any(known.startswith(f"{name} ") for known in REMOTES):
            return None
        if not args[place].startswith("-"):
            name += f" {args[place]}"
        place += 2 if args[place] in _BEFORE_THE_VERB.split() else 1
    remote = REMOTES[name]
    valued, operands = remote.valued.split(), remote.operands
    while place < len(args) and (args[place].startswith("-") or operands):
        operands -= not args[place].startswith("-")
        place += 2 if args[place] in valued else 1
    return (place, remote.as_text) if place < len(args) else None
