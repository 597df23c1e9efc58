"""The walk over a line's tree, which finds each simple command wherever it stands."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from tree_sitter import Node

from checkrein.shell import wrappers
from checkrein.shell.file_changes import Change, changed_by, found_by
from checkrein.shell.file_writers import written_by
from checkrein.shell.grammar import parse, substitution, text_of
from checkrein.shell.interpreters import INPUT, code_of
from checkrein.shell.limits import CHARACTERS, COMMANDS, DEEPEST, LONGEST_PATH, WORDS, Allowance, TooMuch
from checkrein.shell.line import UNSEEN, Command, Line, Word, Write
from checkrein.shell.remote import remote_command
from checkrein.shell.variables import Variables
from checkrein.shell.words import words

_KEYWORDS = ("declaration_command", "unset_command", "test_command")
_HERE = re.compile(r"\A\$(?:PWD|\{PWD\}|\(pwd\))/+")
_HOME = re.compile(r"\A\$(?:HOME|\{HOME\})(?=/|\Z)")
_BACKTICKS = re.compile(r"\\.|`((?:\\.|[^`\\])*)`|(\$\(|`|[<>]\()", re.DOTALL)
_RUN_AS_CODE = ("BASH_ENV", "ENV", "PROMPT_COMMAND", "PS4", "LD_PRELOAD")
_HOLDS_A_COMMAND = re.compile(r"(?:GIT_(?:SEQUENCE_)?)?(?:EDITOR|PAGER)|VISUAL|GIT_SSH_COMMAND|GIT_EXTERNAL_DIFF")


class Streams(NamedTuple):
    """Where a command's input comes from, and the files that it is redirected to."""

    piped: bool = False
    text: Word | None = None
    """A here-document."""
    files: tuple[str, ...] = ()
    more: tuple[Word, ...] = ()
    """Arguments that were written after a redirect."""
    inputs: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    """The programs whose output reaches its input."""
    changes: tuple[Change, ...] = ()
    """What its redirects do."""
    captured: bool = False
    """Whether its output goes to a file or down a pipe."""
    found: tuple[str, ...] = (UNSEEN,)
    """What `find` or `xargs` would fill in."""


class LineParser:
    """A walker of one line's syntax tree, which collects its commands and writes into a `Line`."""

    def __init__(self) -> None:
        self.line = Line()
        self._folder: str | None = ""
        """Where a `cd` has led, or None once that is not known."""
        self._allowance = Allowance()
        self._variables = Variables(self._allowance)
        self._made: dict[str, str] = {}
        """For each file that the line writes, the program that does."""
        self._depth = 0
        self._remote = self._captured = False

    def doubt(self, why: str) -> None:
        """What runs elsewhere is ruled on as far as it shows. It cannot reach the guard, so the rest is let be."""
        if not self._remote:
            self.line.doubt = self.line.doubt or why

    def read(self, text: str, streams: Streams | None = None) -> None:
        root, sound = parse(text, self._allowance)
        if not sound:
            self.doubt("it cannot be parsed")
        with self._deeper():
            self._walk(root, streams or Streams())

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        if self._depth > DEEPEST:
            raise TooMuch(f"it is nested more than {DEEPEST} deep")
        self._depth += 1
        yield
        self._depth -= 1

    def _words(self, *nodes: Node) -> list[Word]:
        return [word for node in nodes for word in words(node, self._allowance)]

    def _since(self, count: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(command.program for command in self.line.commands[count:]))

    def _walk(self, node: Node, streams: Streams) -> None:
        kind = node.type
        if kind in ("command", "redirected_statement"):
            self._statement(node, streams)
        elif kind == "file_redirect":
            self._run([Word("")], self._redirect(node, streams, []))
        elif kind == "pipeline":
            self._pipeline(node, streams)
        elif kind == "command_substitution" and text_of(node).startswith("`"):
            self._unparsed(text_of(node))
        elif kind in ("word", "regex", "extglob_pattern", "string_content"):
            self._unparsed(text_of(node), quoted=kind == "string_content")
        elif kind in ("subshell", "command_substitution", "process_substitution"):
            before = self._folder, self._captured
            self._captured |= kind != "subshell"
            with self._deeper():
                self._compound(node, streams)
            self._folder, self._captured = before
        else:
            self._compound(node, streams)

    def _pipeline(self, node: Node, streams: Streams) -> None:
        stages, fed = [part for part in node.named_children if part.type != "comment"], streams
        for stage in stages:
            count = len(self.line.commands)
            last = stage == stages[-1]
            self._walk(stage, fed._replace(more=streams.more if last else (), captured=streams.captured or not last))
            sources, ran = tuple(dict.fromkeys((*fed.sources, *self._since(count)))), self.line.commands[count:]
            self._allowance.spend(WORDS, len(sources))
            # What echo prints differs from shell to shell, so it is ruled on and still in doubt.
            prints = ran[0].program if len(ran) == 1 else ""
            said = Word(" ".join(ran[0].args), False) if prints in ("echo", "printf") else None
            found = tuple(found_by(ran[0].args)) if prints == "find" else (UNSEEN,)
            fed = Streams(True, said, streams.files, sources=sources, changes=streams.changes, found=found)

    def _compound(self, node: Node, streams: Streams) -> None:
        parts = node.named_children
        if node.type == "for_statement" and (variable := node.child_by_field_name("variable")):
            for word in self._words(*node.children_by_field_name("value")):
                self._assign(text_of(variable), word)
        for part in parts:
            last = part == parts[-1] and node.type in ("list", "negated_command")
            self._walk(part, streams if last else streams._replace(more=()))
        if node.type in _KEYWORDS:
            self._note(Command(text_of(node.children[0]), [text_of(part) for part in parts]))
        elif node.type == "variable_assignment":
            name, value = text_of(node.children[0]), node.child_by_field_name("value")
            self._assign(name, self._words(value)[0] if value else Word(""))

    def _assign(self, name: str, value: Word) -> None:
        if name in _RUN_AS_CODE and (name, value.text.isidentifier()) != ("ENV", True):
            self.doubt(f"it sets {name}, which runs code")
        if _HOLDS_A_COMMAND.fullmatch(name) and " " in value.text:
            self.read(value.text)
        self._variables.assign(name, value)

    def _unparsed(self, text: str, *, quoted: bool = False) -> None:
        """The grammar leaves some substitutions as plain text."""
        at = 0
        while found := _BACKTICKS.search(text, at):
            at, folder = found.end(), self._folder
            if found[1] is not None:
                self.read(re.sub(r"\\([$`\\])", r"\1", found[1]))
            elif found[2] == "$(" and (whole := substitution(text[found.start() :], self._allowance)):
                self.read(f"v={whole}")
                at = found.start() + len(whole)
            elif found[2] and not (quoted and found[2][0] in "<>"):
                return self.doubt("it cannot be parsed")
            self._folder = folder
        return None

    def _statement(self, node: Node, streams: Streams) -> None:
        parts = [part for part in node.children if not part.type.endswith("_redirect")]
        after, start = list[Node](), len(self.line.commands)
        written = len(self.line.writes)
        for redirect in (part for part in node.named_children if part.type.endswith("_redirect")):
            streams = self._redirect(redirect, streams, after)
        outputs, count = self.line.writes[written:], len(self.line.commands)
        streams = streams._replace(sources=(*streams.sources, *self._since(start)))
        if node.type == "redirected_statement":
            for part in parts:
                self._walk(part, streams)
            if not parts:
                self._run(list(streams.more) or [Word("")], streams)
        else:
            for part in parts:
                self._walk(part, Streams())
            # `==` and `=~` are arguments too, though the grammar gives them no name.
            spoken = [part for part in parts if part.type != "variable_assignment"]
            spoken = [part.children[0] if part.type == "command_name" else part for part in spoken]
            self._run([*self._words(*spoken), *streams.more], streams, within=self._since(count))
        for command in self.line.commands[count:][-1:]:
            self._made |= {posixpath.normpath(write.path): command.program for write in outputs}
        for part in after:
            passed_on = streams.text if [text_of(one) for one in parts] == ["cat"] and not streams.more else None
            piped = Streams(True, passed_on, sources=(*streams.sources, *self._since(count)))
            self._walk(part, piped if text_of(part).startswith("|") else Streams())

    def _redirect(self, node: Node, streams: Streams, after: list[Node]) -> Streams:
        """What follows a here-document's mark on its line is inside its node, and goes to `after`."""
        if node.type == "heredoc_redirect":
            return self._here_document(node, streams, after)
        targets = [part for part in node.named_children if part.type != "file_descriptor"]
        for part in targets:
            self._walk(part, Streams())
        if not (found := self._words(*targets)):
            return streams
        if node.type == "herestring_redirect":
            return streams._replace(text=found[0] if _is_the_input(node) else None, more=(*streams.more, *found[1:]))
        sign, target = next(part.type for part in node.children if not part.is_named), found[0].text
        if sign.endswith("-"):
            return streams._replace(more=(*streams.more, *found))
        streams = streams._replace(more=(*streams.more, *found[1:]), text=None if "<" in sign else streams.text)
        if sign.endswith("&") and (target.isdigit() or target == "-"):
            return streams
        files = [" ".join(way) for way in self._variables.ways(found[:1])] or [target]
        self._allowance.spend(WORDS, len(files))
        for file in files if ">" in sign else ():
            self._write(Write(file))
            change = Change("edit" if ">>" in sign else "overwrite", file)
            captured = streams.captured or not text_of(node).startswith("2")
            streams = streams._replace(changes=(*streams.changes, change), captured=captured)
        return streams._replace(files=(*streams.files, *files), inputs=(*streams.inputs, *files * ("<" in sign)))

    def _here_document(self, node: Node, streams: Streams, after: list[Node]) -> Streams:
        literal = False
        for place, part in enumerate(node.children):
            if part.type == "heredoc_start":
                literal = bool(set(text_of(part)) & set("'\"\\"))
            elif part.type == "heredoc_body":
                text = text_of(part)
                given = Word(text, literal or not set(text) & set("$`\\"))
                streams = streams._replace(text=given if _is_the_input(node) else None)
                if not literal and ("$(" in text or "`" in text):
                    self._body(part)
            elif part.type.endswith("_redirect"):
                streams = self._redirect(part, streams, after)
            elif node.field_name_for_child(place) == "argument":
                self._walk(part, Streams())
                streams = streams._replace(more=(*streams.more, *self._words(part)))
            elif part.is_named and part.type not in ("heredoc_end", "file_descriptor"):
                after.append(part)
        return streams

    def _body(self, body: Node) -> None:
        source, at = body.text or b"", 0
        for part in (part for part in body.named_children if part.type != "heredoc_content"):
            self._unparsed(source[at : part.start_byte - body.start_byte].decode(errors="replace"), quoted=True)
            self._walk(part, Streams())
            at = part.end_byte - body.start_byte
        self._unparsed(source[at:].decode(errors="replace"), quoted=True)

    def _run(self, spoken: list[Word], streams: Streams, *, fed: bool = False, within: tuple[str, ...] = ()) -> None:
        """`fed` is set where xargs or the like adds arguments. `within` has the programs of its substitutions."""
        if not spoken:
            return
        first, *rest = spoken
        if not self._variables.names_a_program(first):
            self.doubt(f"the program {first.text[:60]} is known only when the line runs")
        args, files = [word.text for word in rest], list(streams.files)
        command = Command(first.text, args, streams.piped, files, self._folder, fed, streams.inputs)
        authors, text = self._authors(command, first, rest, streams, within), streams.text.text if streams.text else ""
        command = replace(command, runs_output_of=authors, text=text, remote=self._remote)
        command = replace(command, piped_from=streams.sources, shown=not (self._captured or streams.captured))
        forms = [command, *(replace(command, args=way) for way in self._variables.ways(rest))]
        if forms[1:]:
            self._note(command)
        for form in forms[1:] or forms:
            writes = written_by(command.program, form.args)
            self._note(replace(form, changes=tuple(self._changes(form, writes, streams))))
            for write in writes:
                self._write(write, command.program)
        if command.program == "find":
            streams = streams._replace(found=tuple(found_by(forms[-1].args)))
        if elsewhere := remote_command(command.program, args):
            self._run_elsewhere(rest[elsewhere[0] :], streams, as_text=elsewhere[1])
        if command.program in ("cd", "pushd", "popd"):
            self._move([arg for form in forms[1:] or forms for arg in form.args if not arg.startswith("-")])
        for inner in wrappers.inside(command.program, rest, streams.text, fed=fed):
            folder = self._folder
            if isinstance(inner, wrappers.Doubt):
                self.doubt(inner.why)
            elif isinstance(inner, wrappers.Assignment):
                self._assign(*inner)
            elif isinstance(inner, wrappers.InlineScript):
                self.read(inner.text, Streams(streams.piped, sources=streams.sources, found=streams.found))
            else:
                if inner.folder:
                    self._move([inner.folder])
                with self._deeper():
                    self._run(inner.words, streams, fed=fed or inner.fed, within=within)
            if command.program not in ("eval", "builtin", "command", "time"):
                self._folder = folder

    def _run_elsewhere(self, spoken: list[Word], streams: Streams, *, as_text: bool) -> None:
        here, self._remote, self._folder = (self._remote, self._folder), True, None
        given = Streams(streams.piped, streams.text, sources=streams.sources)
        if as_text:
            self.read(" ".join(word.text for word in spoken), given)
        else:
            with self._deeper():
                self._run(spoken, given)
        self._remote, self._folder = here

    def _changes(self, command: Command, writes: list[Write], streams: Streams) -> Iterator[Change]:
        args = [*command.args, *[UNSEEN] * (command.fed and UNSEEN not in command.args)]
        for action, given in (*changed_by(command.program, args, [write.path for write in writes]), *streams.changes):
            for path in streams.found if given.startswith(UNSEEN) else [given]:
                path = _HOME.sub("~", _HERE.sub("./", path))
                if self._remote:
                    yield Change(action, f"{UNSEEN}:{path}")
                elif path and not path.startswith("/dev/std") and path != "/dev/null":
                    start = "" if path.startswith(("~", "$", UNSEEN)) else self._folder
                    yield Change(action, posixpath.join(UNSEEN if start is None else start, path))

    def _authors(
        self, command: Command, first: Word, rest: list[Word], streams: Streams, within: tuple[str, ...]
    ) -> tuple[str, ...]:
        """The programs whose output the command would run as code."""
        code = code_of(command.program, rest) or (first if "/" in first.text or not first.fixed else None)
        if code is None:
            return ()
        if code is INPUT:
            return streams.sources
        made = self._made.get(posixpath.normpath(posixpath.join(self._folder or "", code.text)))
        return (made,) if made else () if code.fixed else within

    def _note(self, command: Command) -> None:
        texts = (command.written, *command.args, *command.redirects, *command.runs_output_of)
        self._allowance.spend(CHARACTERS, len(command.text) + sum(len(change.path) + 20 for change in command.changes))
        self._allowance.spend(COMMANDS, 1)
        self._allowance.spend(WORDS, len(texts))
        self._allowance.spend(CHARACTERS, sum(map(len, texts)))
        self.line.commands.append(command)

    def _move(self, to: list[str]) -> None:
        to = [_HOME.sub("~", path) for path in to]
        known = len(to) == 1 and not set(to[0]) & set("$`*?") and (self._folder is not None or to[0][:1] == "/")
        folder = posixpath.join("" if to[0][:1] == "~" else self._folder or "", to[0]) if known else None
        self._folder = folder if len(folder or "") <= LONGEST_PATH else None

    def _write(self, write: Write, program: str = "") -> None:
        if self._remote:
            return
        write = write._replace(path=_HERE.sub("./", write.path))
        rooted = write.path.startswith(("/", "~"))
        if write.path and not set(write.path) & set("$`\0") and (rooted or self._folder is not None):
            path = posixpath.join("" if rooted else self._folder or "", write.path)
            self.line.writes.append(write._replace(path=path))
            if program not in ("", "chmod", "chown", "touch"):
                self._made[posixpath.normpath(path)] = program
        elif write.path:
            self.line.unplaced.append(write.path)


def _is_the_input(redirect: Node) -> bool:
    return all(text_of(part) == "0" for part in redirect.children if part.type == "file_descriptor")
