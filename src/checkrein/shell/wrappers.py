"""Programs that run other programs, and what each would run."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from checkrein.shell.arguments import subcommand_at
from checkrein.shell.interpreters import SHELLS, shell_options
from checkrein.shell.line import UNSEEN, Word
from checkrein.shell.runners import OF_PACKAGES, RUNNERS


class Inner(NamedTuple):
    """The command that a wrapper such as `env` or `xargs` runs."""

    words: list[Word]
    fed: bool = False
    """Whether it gets more arguments than these."""
    folder: str = ""
    """Where it is run, if not here."""


class InlineScript(NamedTuple):
    """Shell text that a wrapper runs, as in `sh -c TEXT`."""

    text: str


class Assignment(NamedTuple):
    """A variable that a wrapper sets, as in `env NAME=value`."""

    name: str
    value: Word


class Doubt(NamedTuple):
    """The reason why what a wrapper runs cannot be known."""

    why: str


Found = Iterator[Inner | InlineScript | Assignment | Doubt]

_OPAQUE = ("coproc", "parallel", "su", "runuser", "script", "alias", "enable")
_RESERVED = ("do", "then", "else", "elif", "if", "while", "until", "{", "!")
"""As a program, one shows that the grammar has lost its way."""
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_GIVE_CODE = ("--split-string", "--call", "--command", "--shell-mode")
_GIT_RUNS = re.compile(r"(?i)(?:core\.(?:pager|editor|sshcommand|fsmonitor)|sequence\.editor|diff\.external)=(.* .*)")


def inside(program: str, args: list[Word], given: Word | None, *, fed: bool) -> Found:
    """`given` is the text on its standard input."""
    texts = [word.text for word in args]
    at = subcommand_at(program, texts)
    for end in (at + 2, at + 1):
        if (name := " ".join([program, *texts[at:end]])) in RUNNERS and end <= len(args):
            program, args = name, args[end:]
            break
    if program == "dotenv" and "--" in texts:
        yield Inner(args[texts.index("--") + 1 :])
    elif program in RUNNERS:
        yield from _wrapped(program, args, fed)
    elif program in SHELLS:
        yield from _shell(program, args, given, fed)
    elif program in ("eval", "watch", "trap"):
        code = list(args)
        while code and code[0].text.startswith("-") and code[0].text != "-":
            del code[: 2 if code[0].text in ("-n", "--interval") else 1]
        yield from _script(program, *(code[:1] if program == "trap" else code))
    elif program in ("source", ".") and args and _is_a_stream(args[0]):
        yield from _script(program, given if given and texts[0] == "/dev/stdin" else Word("", False))
    elif program == "find":
        yield from _found(args)
    elif program in ("fd", "fdfind"):
        runs = [place for place, text in enumerate(texts) if text in ("-x", "-X", "--exec", "--exec-batch")]
        yield from (Inner(_filled(args[place + 1 :], ["{}"]), fed=True) for place in runs[:1])
    elif program == "git":
        yield from _git(args[:at], args[at:], fed)
    elif program in _RESERVED:
        yield Doubt("it cannot be parsed")
    elif (program in _OPAQUE and args) or (program == "hash" and "-p" in texts):
        yield Doubt(f"the line does not show what {program} would run")


def _script(program: str, *code: Word) -> Found:
    yield InlineScript(" ".join(word.text for word in code))
    if not all(word.fixed for word in code):
        yield Doubt(f"{program} would run text that the line does not show")


def _is_a_stream(word: Word) -> bool:
    return word.text.startswith(("<(", "/dev/", "/proc/")) or word.text == "-"


def _wrapped(program: str, args: list[Word], fed: bool) -> Found:
    options, rest, values = RUNNERS[program], list(args), dict[str, str]()
    (flags, *long_flags), (valued, *long_valued) = options.flags.split(" "), options.valued.split(" ")
    while rest and (word := rest[0].text).startswith("-"):
        del rest[0]
        if word == "--":
            break
        if word in ("--help", "--version") or (program == "command" and word in ("-v", "-V")):
            return
        letters = word[1:].lstrip(flags)
        name, joined, value = word.partition("=")
        if word in long_valued or (len(letters) == 1 and letters in valued):
            values[word if word in long_valued else letters] = rest.pop(0).text if rest else ""
        elif letters[:1] in tuple(valued):
            values[letters[0]] = letters[1:]
        elif joined and name.startswith("--") and not any(option.startswith(name) for option in _GIVE_CODE):
            values[name] = value
        elif letters and word not in long_flags:
            yield Doubt(f"{program} has an option that may hide what it runs, {word[:40]}")
            return
    del rest[: options.operands]
    del rest[: bool(options.operands and rest and rest[0].text == "--")]
    while program in ("env", "sudo", "time", "cross-env") and rest and "=" in rest[0].text:
        name, _, value = rest[0].text.partition("=")
        yield Assignment(name, Word(value, rest.pop(0).fixed))
    if rest and rest[0].text in ("-c", "--command", "{", "!"):
        yield Doubt(f"the line does not show what {program} would run")
    elif rest:
        yield from _runs(program, rest, values)
    elif fed:
        yield Doubt(f"{program} would be told what to run by another command")


def _runs(program: str, words: list[Word], values: dict[str, str]) -> Found:
    """`values` has those of the wrapper's own options."""
    first, moves = words[0], ("--chdir", "--directory", "--cwd", {"env": "C", "sudo": "D"}.get(program))
    if " " in first.text and first.fixed and (" " in program or program in OF_PACKAGES):
        # Several package managers hand such a word to a shell.
        yield from _script(program, *words)
    elif program == "xargs":
        marks = ["{}", *(values[name] for name in ("I", "J", "--replace") if name in values)]
        yield Inner(_filled(words, marks), fed=True)
    else:
        if program in OF_PACKAGES and first.fixed:
            first = Word(re.split(r"(?<=.)(?:@|==)", first.text)[0])
        yield Inner([first, *words[1:]], folder=next((values[name] for name in values if name in moves), ""))


def _filled(words: list[Word], marks: list[str]) -> list[Word]:
    return [Word(word.text, False) if any(mark in word.text for mark in marks) else word for word in words]


def _shell(program: str, args: list[Word], given: Word | None, fed: bool) -> Found:
    letters, rest = shell_options(args)
    if "?" in letters:
        return
    if "c" in letters and rest:
        yield from _script(program, rest[0])
    elif rest and "s" not in letters and not _is_a_stream(rest[0]):
        if not rest[0].fixed and len(rest) > 1 and not (rest[0].quoted and "/" in rest[0].text):
            yield Doubt(f"{program} is given {rest[0].text[:40]}, which may be an option")
    elif given and not fed and ("s" in letters or not rest or rest[0].text == "/dev/stdin"):
        yield from _script(program, given)
    else:
        yield Doubt(f"{program} would run text that the line does not show")


def _found(args: list[Word]) -> Found:
    """Where one `-name` decides what is found, `{}` becomes `{}/NAME`."""
    words: list[Word] | None = None
    tests: list[str] = []
    match = UNSEEN
    for word in (*args, Word(";")):
        if words is None and word.text in _FIND_RUNS:
            words = []
            names = [name for test, name in pairwise(tests) if test == "-name"]
            plain = len(names) == 1 and {"-o", "-or", "-not", "!", ","}.isdisjoint(tests)
            match, tests = f"{UNSEEN}/{names[0]}" if plain else UNSEEN, []
        elif words is None:
            tests.append(word.text)
        elif word.text == ";" or (word.text == "+" and words and words[-1].text == match):
            yield Inner(_filled(words, ["{}"]))
            words, tests = None, [","]
        else:
            words.append(Word(match) if word.text == "{}" else word)


def _git(options: list[Word], rest: list[Word], fed: bool) -> Found:
    for option in options:
        if option.text.lower().removeprefix("--config-env=").startswith("alias."):
            yield Doubt("git is given an alias, which may run anything")
        elif setting := _GIT_RUNS.fullmatch(option.text):
            yield from _script("git", Word(setting[1], option.fixed))
    if not rest[0].fixed if rest else fed:
        yield Doubt("git's subcommand is known only when the line runs")
    match [word.text for word in rest]:
        case ["submodule", *more] if "foreach" in more:
            code = rest[more.index("foreach") + 2 :]
            while code and code[0].text.startswith("-"):
                del code[0]
            yield from _script("git", *code)
        case ["rebase", *_]:
            for before, word in pairwise(rest):
                if before.text in ("-x", "--exec") or word.text.startswith("--exec="):
                    yield from _script("git", word._replace(text=word.text.removeprefix("--exec=")))
