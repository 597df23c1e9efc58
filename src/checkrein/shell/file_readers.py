"""Which of their arguments everyday programs print, copy or send the contents of."""

import re
from itertools import pairwise

from checkrein.shell.arguments import sort_out

_SHOW = "cat tac head tail less more bat nl od xxd hexdump strings base64 cut sort uniq paste rev fold column diff"
_OPEN = "comm cmp vi vim view nano tar zip gzip zcat"
_OF_ALL = frozenset(f"{_SHOW} {_OPEN}".split())
_AFTER_A_PATTERN = ("grep", "egrep", "fgrep", "rg", "ag", "sed", "awk", "gawk", "jq", "yq")
_GIVES_THE_PATTERN = re.compile(r"-[ef]|--(?:regexp|expression|file)")
_SENT = re.compile(r"(?:-\w|[\w-]+=)?@([^;]+).*|--(?:post|body|upload)-file=(.+)")


def read_by(program: str, args: list[str]) -> list[str]:
    _, options, operands = sort_out(program, args)
    match program:
        case _ if program in _OF_ALL:
            return operands
        case _ if program in _AFTER_A_PATTERN:
            return operands if any(map(_GIVES_THE_PATTERN.fullmatch, options)) else operands[1:]
        case "cp" | "scp" | "rsync" | "install":
            return operands if {"-t", "--target-directory"} & {*options} else operands[:-1]
        case "dd":
            return [arg.removeprefix("if=") for arg in args if arg.startswith("if=")]
        case "curl" | "wget":
            sent = [found[1] or found[2] for found in map(_SENT.fullmatch, args) if found]
            return sent + [path for option, path in pairwise(args) if option in ("-T", "--upload-file", "--post-file")]
        case "git" if operands[:1] in (["show"], ["cat-file"]):
            return [operand.partition(":")[2] for operand in operands if ":" in operand]
        case _:
            return []
