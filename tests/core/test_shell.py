import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkrein.config import Allow, Rule
from checkrein.policy import Policy, Target
from checkrein.shell import read_line
from checkrein.tools.workspace.catalog import COMMAND, shows_commands

NO_CLEAN = Rule(id="clean", on="shell", when='command.program == "git" && "clean" in command.args', then="reject")


def rung(line, start="auto_approve", allowed=()):
    target = Target(("shell",), COMMAND, start, "command")
    allow = [Allow(id=name, on="shell", when=f'command.program == "{name}"') for name in allowed]
    return Policy([NO_CLEAN], allow, [target]).rule(target, shows_commands({"command": line}, {})).rung


@pytest.mark.parametrize(
    "line",
    [
        "ls && git clean -f",
        "ls\ngit clean -f &",
        "echo $(git clean -f)",
        'echo "`git clean -f`"',
        "cat <(git clean -f)",
        "sh -c 'git clean -f'",
        "bash -lc \"eval 'git clean -f'\"",
        "bash - <<EOF\ngit clean -f\nEOF",
        "cat <<EOF\n$(git clean -f)\nEOF",
        "python - <<EOF 2>&1 | git clean -f\npass\nEOF",
        "env A=1 timeout 5 /usr/bin/git clean",
        "g'i't cl\\ean",
        "gi\\\nt clean",
        "git >log clean",
        "git {clean,-f}",
        "what=clean; git $what",
        "find . -exec git clean -f {} +",
        "if true; then (git clean); fi",
        "echo ${x:-$(git clean)}",
        "f() { git clean; }; f",
        "time (git clean)",
        "time for i in 1; do git clean; done",
        'git $"clean"',
        "grep a$ f; git clean",
        "for x in clean status; do git $x; done",
        "x=clean; false && x=status; git $x",
        "a=cle; b=${a}an; git $b",
        "sh <<< 'git clean'",
        "cat <<'EOF' | sudo bash\ngit clean\nEOF",
        "source /dev/stdin <<EOF\ngit clean\nEOF",
        "echo 'git clean' | sh",
        "cat <<-EOF\n\t$(git clean)\n\tEOF",
        "cat <<'EOF'\n EOF\ncat <<X\nEOF\ngit clean -f\nX",
        "sudo -u ana -- nohup nice -n 5 git clean",
        "ls | xargs -n 1 git clean",
        "env -C src git clean",
        "uv -q run --with x git clean",
        "uv tool run git clean",
        "npx -y git@2 clean",
        "pnpm --filter web exec git clean",
        "bundle exec 'git clean'",
        "conda run -n ml git clean",
        "fd -t d -x git clean",
        "trap -- 'git clean' EXIT",
        "fish --command 'git clean'",
        "git submodule foreach --recursive 'git clean'",
        "git rebase -x 'git clean' main",
        "git -c core.pager='git clean' log",
        "GIT_PAGER='git clean' git log",
        '"$PREFIX/bin/git" clean',
    ],
)
def test_every_simple_command_is_ruled_on(line):
    assert rung(line) == "reject"


@pytest.mark.parametrize(
    "line",
    [
        "ls | head",
        "",
        "echo 'git clean -f' # git clean",
        "pytest -k 'a or b' 2>&1 | tail -n 20",
        "for f in *.py; do wc -l $f; done",
        "python - <<EOF\nprint(1)\nEOF",
        "python -<<'EOF'\nprint('$(git clean)')\nEOF\n",
        "cd src && python - <<-EOF\n\tprint(1)\n\tEOF",
        "python - <<'EOF' 2>&1 | tail -3\nprint(1)\nEOF",
        "cat <<EOF > a.txt && ls\ntext\nEOF",
        "cat - 2>/dev/null",
        "git commit -m \"$(cat <<'EOF'\nDon't run `git clean` (or $(git clean))\nEOF\n)\"",
        "cat <<'EOF' > a.py\ntry: input()\nexcept (\n    EOFError,\n): pass\nEOF",
        "cat <<EOF\n  built: $(date +%F)\nEOF",
        "cat <<EOF | sh\nls\nEOF",
        "grep a$ f; echo $$ $",
        "$HOME/.cargo/bin/cargo test",
        "ls\r\npwd\r\n",
        "cat <<EOF\r\ntext\r\nEOF\r\n",
    ],
)
def test_an_everyday_line_needs_no_prompt(line):
    assert (rung(line), read_line(line).doubt) == ("auto_approve", None)


@pytest.mark.parametrize(
    "line",
    [
        "ls $(",
        "echo 'open",
        "$tool clean",
        "cat script | sh",
        'eval "$text"',
        "BASH_ENV=x bash y",
        "$PREFIX/bin/ls",
        '"$@/ls"',
        "HOME='git clean '; $HOME/ls",
        "git $(cat what)",
        "cat what | xargs git",
        "git -c alias.x=clean x",
        "env --split-string='git clean'",
        "sudo --odd ls",
        "hash -p /usr/bin/git ls",
        "cat script | sh 3<<EOF\nls\nEOF",
        "cat script - <<EOF | sh\nls\nEOF",
        "cat <<EOF\nEO\\\nF\ngit clean\nEOF",
        "x=$(cat <<EOF\na\nEOF)\ngit clean\nEOF",
    ],
)
def test_what_cannot_be_read_is_in_doubt(line):
    assert read_line(line).doubt


LIMITS = {
    "longer than 100,000 characters": ["x" * 100_001],
    "more than 2,000 commands": ["ls;" * 2001],
    "more than 20,000 words": ["ls" + " a" * 20_000, "env " * 5000],
    "more than 40,000 pieces of syntax": ["ls" + " >a" * 15_000],
    "more than 1,000,000 characters": ["a=" + "x" * 50_000 + "; ls " + "$a" * 30],
    "nested more than 20 deep": ["echo " + "$(echo " * 21 + ")" * 21, "eval " * 22, "env " * 22],
    "more than 256 words of one": ["ls a" + "{a,b}" * 9],
    "more than 256 forms": ["for a in " + " ".join(map(str, range(257))) + "; do ls $a; done"],
    "too complex": ["cat <<E\n" + "a $x " * 8000 + "\nE"],
}


@pytest.mark.parametrize("limit", LIMITS)
def test_a_line_past_a_limit_is_in_doubt_and_names_it(limit):
    for line in LIMITS[limit]:
        assert limit in read_line(line).doubt


def test_a_long_file_can_be_written_by_a_here_document():
    assert read_line("cat > a.py <<'EOF'\n" + "print('$(one) line')\n" * 4500 + "EOF").doubt is None


@pytest.mark.parametrize(
    ("line", "field", "expected"),
    [
        ("git -C web -c a=b --no-pager push origin", "action", "git push"),
        ("python3 -m twine upload x", "action", "twine upload"),
        ("cargo +nightly publish", "action", "cargo publish"),
        ("rm a -rf --interactive=never -- -b", "options", ["-rf", "-r", "-f", "--interactive", "--"]),
        ("rm a -rf -- -b", "operands", ["a", "-b"]),
        ("npm publish --dry-run=false", "options", ["--dry-run=false"]),
        ("ls | xargs rm a", "operands", ["a", "{}"]),
        ("find . -name '*.o' -exec rm {} +", "operands", ["{}/*.o"]),
        ("find . -name a -o -type d -exec rm {} +", "operands", ["{}"]),
        ("cd web && grep -A 2 word a ../b < c", "reads", ["web/a", "b", "web/c"]),
        ("sh -c 'cd web'; cp a b", "reads", ["a"]),
        ("curl x | tee y | python3 -", "runs_output_of", ["curl", "tee"]),
        ("curl x | python3 -m json.tool", "runs_output_of", []),
        ("curl -sLo a.sh x && ./a.sh", "runs_output_of", ["curl"]),
    ],
)
def test_rules_see_the_arguments_sorted_out(line, field, expected):
    assert read_line(line).commands[-1].for_rules()[field] == expected


def test_words_that_the_grammar_drops_are_arguments():
    assert read_line("python - a == - <<EOF\nEOF").commands[0].args == ["-", "a", "==", "-"]


@pytest.mark.parametrize(
    "line",
    [
        "echo x >> tests/a",
        "cat <<EOF > tests/a && ls\nx\nEOF",
        "ls | tee tests/a",
        "cd tests && sed -i s/a/b/ a",
        "sh -c 'rm -f tests/a'",
        "f=tests/a; : > $f",
        "cp a tests",
        "git -C tests rm a",
        "env -C tests touch a",
        "for f in tests/a b; do : > $f; done",
        "curl -sLo tests/a x",
        "cp a -t tests",
        "cp -rt tests a",
        "mv --target-directory=tests a",
        "rsync -t a tests",
    ],
)
def test_a_write_that_the_line_shows_is_found(line):
    assert "tests/a" in [write.path for write in read_line(line).writes]


@pytest.mark.parametrize(("line", "expected"), [("ls | head", "auto_approve"), ("ls | head; rm a", "human_review")])
def test_allow_entries_count_only_if_they_cover_every_command(line, expected):
    assert rung(line, "human_review", ["ls", "head"]) == expected


@given(
    st.lists(st.sampled_from([*"'\"`$(){}|&;<>\\\n -#\0é", "<<", "EOF", "sh -c ", "env ", "cd ", "a="])).map("".join)
)
def test_no_text_makes_the_ruling_raise(line):
    assert rung(line) == "auto_approve"
