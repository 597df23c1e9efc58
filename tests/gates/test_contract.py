import json
import os
import time

import pytest

from support.projects import ANA

SCHEMA = {
    "type": "object",
    "properties": {
        "title": {"type": "string", "minLength": 10, "maxLength": 70},
        "description": {"type": "string", "maxLength": 160},
        "date": {"type": "string", "format": "date"},
        "updated": {"type": "string", "format": "date-time"},
        "category": {"enum": ["news", "guides"]},
        "tags": {"type": "array", "items": {"type": ["string", "integer"]}},
        "slug": {"type": "string"},
    },
    "required": ["title"],
}
GATE = 'schema = "post.schema.json"\nvocabulary = { tags = "tags.txt" }\nunique = ["slug"]'
TITLE = "title: A title that fits\n"


@pytest.fixture
def blog(project):
    project.write("post.schema.json", SCHEMA)
    project.write("tags.txt", "python\nno\n2024\ncafé\n")
    configure(project, GATE)
    return project


def configure(project, settings, files="posts/**"):
    project.write("checkrein.toml", f'[gates.posts]\nkind = "contract"\nfiles = "{files}"\n{settings}\n')


def check(project, files=None):
    for name, text in (files or {}).items():
        project.write(f"posts/{name}", "").write_bytes(text if isinstance(text, bytes) else text.encode())
    [result] = project.load().check_sync(actor=ANA).gates
    return result


def said(result):
    return [str(finding) for finding in result.findings]


def post(fields=""):
    return f"---\n{TITLE}{fields}\n---\nThe body.\n\n---\n\nMore.\n"


def test_the_command_line_gives_file_line_value_and_limit(blog):
    blog.write("posts/a.md", post(f"description: {'x' * 162}"))
    ran = blog.cli("check", "--json")
    [finding] = ran.one["findings"]
    assert (ran.code, ran.one["status"], finding["file"], finding["line"]) == (1, "failed", "posts/a.md", 3)
    assert finding["message"] == "description has 162 characters; at most 160"


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("md", "---\n" + TITLE + "description: {0} {1}\n---\n"),
        ("MDX", "--- \n" + TITLE + "description: >-\n  {0}\n  {1}\n---  "),
        ("md", "---\n" + TITLE + "description: |-\n  {0}\n  {1}\n...\n"),
        ("md", "+++\ntitle = 'A title that fits'\ndescription = '''\n{0}\n{1}'''\n+++\n"),
        ("yml", TITLE + 'description: "{0}\n  {1}"'),
        ("toml", "title = 'A title that fits'\ndescription = '{0} {1}'\n"),
        ("json", '{{"title": "A title that fits",\n"description": "{0} {1}"}}\n'),
    ],
)
def test_line_endings_and_a_byte_order_mark_never_move_a_limit(blog, name, form):
    files = {
        f"{size}-{len(mark)}-{len(end)}.{name}": mark + form.format("é" * 80, "x" * (size - 81)).replace("\n", end)
        for size in (160, 161)
        for mark in ("", "\ufeff")
        for end in ("\n", "\r\n")
    }
    findings = check(blog, files).findings
    assert [finding.file for finding in findings] == [f"posts/{file}" for file in files if file.startswith("161")]
    assert {(f.message, f.line) for f in findings} == {
        ("description has 161 characters; at most 160", findings[0].line)
    }


def test_the_line_break_that_ends_a_block_is_named_as_the_cause(blog):
    [finding] = said(check(blog, {"a.md": post(f"description: >\n  {'x' * 160}")}))
    assert "161 characters; at most 160; the line break at its end counts" in finding


@pytest.mark.parametrize("zone", ["AAA+12", "BBB-14"])
def test_a_date_is_the_same_quoted_or_not_in_any_time_zone(project, zone):
    configure(project, 'schema = { required = ["date"], properties.date = { format = "date", const = "2026-01-01" } }')
    files = {"a.md": post("date: 2026-01-01"), "b.md": post("date: '2026-01-01'")}
    files |= {"c.md": "+++\ndate = 2026-01-01\n+++\n", "d.toml": 'date = "2026-01-01"'}
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            assert check(project, files).status == "passed"
    finally:
        time.tzset()


def test_a_time_may_be_spelt_as_yaml_toml_or_jekyll_do(blog):
    times = ["2026-01-31T09:00:00Z", "2026-01-31 09:00:00Z", "2026-01-31 09:00:00 +0100", "2026-01-31 25:00:00Z"]
    files = {f"{index}.md": post(f"updated: {text}") for index, text in enumerate(times)}
    files["a.toml"] = "title = 'A title that fits'\nupdated = 2026-01-31 09:00:00Z"
    assert [finding.file for finding in check(blog, files).findings] == ["posts/3.md"]


def test_a_time_with_no_zone_passes_in_front_matter_and_yaml_but_not_in_other_data(blog):
    data = {"title": "A title that fits", "updated": "2026-01-31T09:00:00"}
    files = dict.fromkeys(("a.json", "a.md", "a.yaml"), json.dumps(data)) | {"b.md": post("updated: 2026-01-31 9:00")}
    [finding] = said(check(blog, files))
    assert finding.startswith('posts/a.json:1: updated is "2026-01-31T09:00:00", which has no time zone')


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('{\n  "title": "A } that fits",\n  "category": "gossip"\n}\n\n{{< note >}}', 3),
        ('\ufeff---json\r\n{"title": "A title that fits",\r\n"category": "gossip"}\r\n---\r\nText', 3),
        ('---\n{"title": "A title that fits",\n"category": "gossip"}\n---\n', 3),
        ('---toml\ntitle = "A title that fits"\ncategory = "gossip"\n---\n', 3),
    ],
)
def test_front_matter_may_be_json_or_name_its_language(blog, text, line):
    [finding] = said(check(blog, {"a.md": text}))
    assert finding.startswith(f'posts/a.md:{line}: category is "gossip"')


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tags.txt", "\ufeffno \r\n\r\n2024\r\ncafé"),
        ("tags.yaml", "[no, 2024, café]"),
        ("t.json", '["no",2024,"café"]'),
    ],
)
def test_tags_stay_the_words_that_were_typed(blog, name, text):
    (blog.root / name).write_bytes(text.encode())
    configure(blog, GATE.replace("tags.txt", name))
    assert check(blog, {"a.md": post("tags: [no, 2024, '2024', cafe\u0301]")}).status == "passed"


def test_another_letter_case_is_refused_by_enum_and_vocabulary_alike(blog):
    assert said(check(blog, {"a.md": post("category: News\ntags:\n  - Python\n  - pyhton")})) == [
        'posts/a.md:3: category is "News"; it must be one of "news", "guides"',
        'posts/a.md:5: tags[0] is "Python"; tags.txt spells it "python"',
        'posts/a.md:6: tags[1] is "pyhton"; it must be listed in tags.txt; did you mean "python"?',
    ]


def test_a_duplicate_names_the_file_that_has_it_first(blog):
    files = {"a.md": post("slug: hello"), "b.md": post("slug: Hello"), "c.md": post(), "d.md": post()}
    assert said(check(blog, files)) == ['posts/b.md:3: slug is "Hello"; it must be unique, and posts/a.md has it']


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("md", "---\n# tags\na:\n  - b: {tags: [no]}\n  - b:\n      tags:\n      - no\n\n      - BAD\n---\n"),
        ("yaml", "---\n---\nother: 1\n---\na:\n  b:\n    tags: [no,\n      BAD]\n"),
        ("yaml", "x: &x [no]\na:\n  b:\n    tags: *x\n---\n\na: {b: {tags: BAD}}\n"),
        ("json", json.dumps({"x": '😀"]#', "a": [{}, {"b": {"n": 1.5, "tags": ["no", "BAD"]}}]}, indent="\t")),
        ("toml", 'x = """\n[a]\n""""\n[[a]]\n[a.b]\ntags = []\n[[a]] # ]\n[a."b"]\ntags = [\n"no", # ,\n"BAD",\n]'),
        ("md", "+++\nat = 2026-01-01 09:00:00.5\ny = [[1], {}]\na.b = { c = '', tags = ['no',\n'BAD'] }\n+++\n"),
    ],
)
def test_a_finding_is_on_the_line_of_the_very_item(blog, name, text):
    configure(blog, 'vocabulary = { "a.b.tags" = "tags.txt" }')
    [finding] = check(blog, {f"a.{name}": text}).findings
    assert "BAD" in text.split("\n")[finding.line - 1]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.md", "# Just a heading\n", ":1: it has no front matter"),
        ("a.md", "", ":1: it has no front matter"),
        ("a.md", "\n" + post(), ":1: the front matter is not at the very start"),
        ("a.md", "---\n" + TITLE, ":1: the front matter never ends"),
        ("a.md", "{% raw %}\n", ":1: it has no front matter"),
        ("a.md", "---js\n{ title: 'A' }\n---\n", ":1: front matter opened by ---js is not supported"),
        ("a.md", '{\n"title": "A",}\n# A', ":2: not valid JSON: a trailing comma"),
        ("a.md", "---json\n{\n// mine\n}\n---\n", ":3: not valid JSON: a comment"),
        ("a.md", "---\n---\n", ":1: title is missing"),
        ("a.md", "---json\n---\n", ":1: title is missing"),
        ("a.md", "---\njust words\n---\n", ":2: the front matter is not a set of fields"),
        ("a.md", post("slug: a: b"), ":3: not valid YAML"),
        ("a.md", post(TITLE), ':3: the key "title" occurs twice'),
        ("a.md", post("date: 2026-02-30"), ':3: date is "2026-02-30"; it must be a date'),
        ("a.md", post().encode("utf-16"), ": it is not UTF-8 text"),
        ("a.md", "+++\na = 1\nb = \n+++\n", ":3: not valid TOML"),
        ("a.toml", "a = nan", ":1: nan is not a number"),
        ("a.toml", "a = " + "[" * 2000, ":1: it is nested more than 64 deep"),
        ("a.toml", "a = 0x" + "f" * 5000, ":1: a number has more than 300 digits"),
        ("a.yaml", f"a: &a {'[' * 32}{']' * 32}\nb: {'[' * 32}*a{']' * 32}", ":2: it is nested more than 64 deep"),
        ("a.json", '{\n"a": 1,\nb}', ":3: not valid JSON"),
        ("a.yaml", "# nothing\n", ":1: it is empty"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_judged_is_a_finding(blog, name, text, expected):
    result = check(blog, {name: text, "good.md": post()})
    [finding] = said(result)
    assert result.status == "failed"
    assert finding.startswith(f"posts/{name}{expected}")


def test_a_broken_link_is_a_finding(blog):
    blog.write("posts/good.md", post())
    os.symlink("gone.md", blog.root / "posts/a.md")
    assert said(check(blog)) == ["posts/a.md: it cannot be read: No such file or directory"]


@pytest.mark.parametrize(
    ("settings", "files", "expected"),
    [
        (GATE, "nothing/*.md", "no file matches nothing/*.md"),
        (GATE.replace("tags.txt", "gone.txt"), "posts", "gone.txt: it cannot be read"),
        (GATE.replace("tags.txt", "post.schema.json"), "posts", "one list of plain values"),
        (GATE.replace("{ tags", "{ tag"), "posts", 'did you mean "tags"?'),
        ('unique = ["slgu"]', "posts", 'no file has the field "slgu"'),
    ],
)
def test_a_gate_that_would_check_nothing_is_broken(blog, settings, files, expected):
    configure(blog, settings, files)
    result = check(blog, {"a.md": post("tags: [no]")})
    assert result.status == "broken"
    assert expected in said(result)[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("posts/a.md", post("tags: [xx]")),
        ("posts/b.md", ""),
        ("tags.txt", "x"),
        ("post.schema.json", {"type": "array"}),
    ],
)
def test_a_result_is_kept_until_a_file_the_schema_or_a_vocabulary_changes(blog, name, content):
    blog.write("posts/a.md", post("tags: [no]\nslug: a"))
    harness = blog.load()
    first, second = (harness.check_sync(actor=ANA).gates[0] for _ in range(2))
    blog.write(name, content)
    [third] = harness.check_sync(actor=ANA).gates
    assert [(r.status, r.cached) for r in (first, second, third)] == [
        ("passed", False),
        ("passed", True),
        ("failed", False),
    ]


def test_a_change_to_a_models_validator_is_seen(blog):
    model = """
        from pydantic import BaseModel, field_validator
        class Post(BaseModel):
            title: str
            @field_validator("title")
            def calm(cls, title):
                assert "WORD" not in title, "too loud"
                return title
    """
    configure(blog, 'schema = "post.py:Post"')
    blog.write("post.py", model)
    assert check(blog, {"a.md": post()}).status == "passed"
    blog.write("post.py", model.replace("WORD", "fits"))
    assert said(check(blog)) == ["posts/a.md:2: title is refused: Assertion failed, too loud"]
