"""Where a shell or another interpreter gets its code."""

import re

from checkrein.shell.line import Word

SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh")
INPUT = Word("-")
_OTHERS = re.compile(r"python[\d.]*|node|ruby|perl|php|lua|pwsh|eval|source|\.")


def shell_options(args: list[Word]) -> tuple[str, list[Word]]:
    """The letters of a shell's options, and the words after them. `?` stands for one that only prints."""
    rest, letters = list(args), ""
    while rest and (word := rest[0].text)[:1] in ("-", "+"):
        del rest[0]
        if word in ("--", "-"):
            break
        if word.startswith("--"):
            letters += {"--version": "?", "--help": "?", "--command": "c"}.get(word, "")
            del rest[: word in ("--rcfile", "--init-file")]
        else:
            letters += word[1:]
            del rest[: word.lower().count("o")]
    return letters, rest


def code_of(program: str, args: list[Word]) -> Word | None:
    """The word that holds its code or names its script, or `INPUT`. None if the program is no interpreter."""
    if program in SHELLS:
        letters, rest = shell_options(args)
        code = rest[0] if rest and ("c" in letters or "s" not in letters) else INPUT
    elif _OTHERS.fullmatch(program):
        code = next((word for word in args if word.text == "-" or not word.text.startswith("-")), INPUT)
    else:
        return None
    return INPUT if code.text in ("-", "/dev/stdin", "/dev/fd/0") else code
