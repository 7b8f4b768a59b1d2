"""Prompt files: only their prose changes, and the file renders to just what the search scored."""

import difflib
import json
import string
from pathlib import Path

import jinja2
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import answer, text_of

from see_local.apps import files
from see_local.core.settings import PromptFile
from see_local.data.prompt_files import last_question, prose_of, read_prompt, sections_of
from see_local.program import InputError, Message, Prompt, Row

CASES = Path(__file__).parents[1] / "cases" / "files"
PROSE = "Name the part at fault: brakes, gears or tyres."


def one_turn(text):
    return [Message("user", text.strip())]


def listed(source):
    turns = yaml.safe_load(source)["messages"]
    return [Message(each["role"], jinja2.Template(each["content"]).render(q="Q").strip()) for each in turns]


def by_role_lines(source):
    sections = sections_of("p.prompty", jinja2.Template(source).render(q="Q") + "\n")
    return [Message(each.role, each.text.strip()) for each in sections]


def jinja(source):
    return one_turn(jinja2.Template(source).render(q="Q", notes=["a", "b"]))


FORMS = {  # Each file, the characters that its template doubles, and how an application would read it.
    "plain.txt": (f"{PROSE}\n", "", lambda s: [Message("system", s.strip()), Message("user", "Q")]),
    "format.txt": (
        f'{PROSE}\nReply as {{{{"part": ""}}}}.\n\nQ: {{q}}\nA:',
        "{}",
        lambda s: one_turn(s.format(q="Q")),
    ),
    "dollar.txt": (f"{PROSE}\n\n$q\n", "$", lambda s: one_turn(string.Template(s).substitute(q="Q"))),
    "replaced.md": (f"{PROSE}\n\n{{{{q}}}}\n", "", lambda s: one_turn(s.replace("{{q}}", "Q"))),
    "last.j2": (f"Q: {{{{ q }}}}\n\n{PROSE}\nAnswer:\n", "", jinja),
    "loop.j2": (
        f"{{# A comment\nwith a line that is far longer than the prose is.\n #}}\n{PROSE}\n"
        "<keep>Be kind.</keep>\n\nNotes:\n{% for n in notes %}\nA line in a loop that is longer than "
        "the prose is, by far.\n{{ n }}\n{% endfor %}\n{{ q }}\n",
        "",
        jinja,
    ),
    "roles.prompty": (f"---\nname: Triage\n---\nsystem:\n{PROSE}\n\nuser:\n{{{{q}}}}\n", "", by_role_lines),
    "block.yaml": (
        f"# Mine\nmessages:\n  - role: system\n    content: |\n      {PROSE}\n\n  - role: user\n"
        '    content: "{{q}}"\ntemperature: 0\n',
        "",
        listed,
    ),
    "plain.yaml": (
        f"messages:\n- content: '{PROSE}' # Mine\n  role: system\n- {{role: user, content: '{{{{q}}}}'}}\n",
        "",
        listed,
    ),
    "list.json": (
        json.dumps(
            {"messages": [{"role": "system", "content": PROSE}, {"role": "user", "content": "{{q}}"}]},
            indent=1,
        ),
        "",
        listed,
    ),
    "key.yaml": (
        f"name: A b\ntemplate: >\n  {PROSE}\n\n  {{q}}\n",
        "{}",
        lambda s: one_turn(yaml.safe_load(s)["template"].format(q="Q")),
    ),
}
AWKWARD = [
    "{{ 7*7 }}",
    "{% if x %}",
    "{#",
    "{q}",
    "$q",
    "$5",
    '{"a": {"b": 1}}',
    "\nuser:\n",
    "x",
    "é: #",
    "\n",
    "'\"\\",
    "{",
]
TEXTS = st.lists(st.sampled_from(AWKWARD), max_size=4).map(lambda parts: f"a{''.join(parts)}z")


def opened(name, ending="\n"):
    source, doubled, read = FORMS[name]
    has_turns = bool(last_question(sections_of(name, source)))
    return PromptFile(
        name=name, path=name, source=source.replace("\n", ending), has_turns=has_turns, doubled=doubled
    ), read


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("name", FORMS)
def test_the_prose_is_found_and_an_unchanged_prompt_leaves_its_file_as_it_was(name, ending):
    file, _ = opened(name, ending)
    assert prose_of(sections_of(name, FORMS[name][0])).text == PROSE
    assert files.with_prompt(file, PROSE, []) == file.source


@pytest.mark.parametrize("name", FORMS)
@settings(max_examples=25)
@given(instruction=TEXTS, examples=st.lists(st.tuples(TEXTS, TEXTS), max_size=2))
def test_an_export_renders_to_what_was_swapped_in_and_no_text_becomes_code(name, instruction, examples):
    file, read = opened(name)
    scored, _ = files.swapped(read(files.with_markers(file, 0)), [files.filling(file, instruction, examples)])
    assert read(files.with_prompt(file, instruction, examples)) == scored
    assert "49" not in str(scored)


@pytest.mark.parametrize("name", ["loop.j2", "roles.prompty", "block.yaml", "format.txt"])
def test_a_new_rule_and_examples_only_add_lines(name):
    file, _ = opened(name)
    new = files.with_prompt(file, f"{PROSE}\n\nA rule.", [("It squeals.", "brakes")])
    assert {line[0] for line in difflib.ndiff(file.source.splitlines(), new.splitlines())} == {" ", "+"}


def test_a_file_with_no_prose_gets_some_at_its_top():
    file = PromptFile(name="p.j2", path="p.j2", source="Sort {{ q }} now.\n")
    assert (files.with_prompt(file, "", []), files.with_prompt(file, "Hi.", [])) == (
        file.source,
        f"Hi.\n\n{file.source}",
    )


@pytest.mark.parametrize("name", ["triage.jinja", "triage.prompty", "triage.yaml"])
def test_an_instruction_file_is_never_sent_raw(name):
    messages = Prompt.written(read_prompt(CASES / name)).messages(Row((("complaint", "It squeals."),), ()))
    turns = [("user", f"{PROSE}\n\n\nComplaint: It squeals.")], [("system", PROSE), ("user", "It squeals.")]
    assert list(messages) == turns[name != "triage.jinja"]


@pytest.mark.parametrize(
    "command",
    [
        ("eval", "p.prompty", "tickets"),
        ("optimize", "tickets", "--instruction-file", "p.prompty", "--max-tokens", 5000),
    ],
)
def test_eval_and_optimize_keep_the_roles(script, see, tickets, command):
    engine = script(lambda request: answer(request, True))
    Path("p.prompty").write_text("---\nname: x\n---\nsystem:\nRoute it.\n\nuser:\nTicket: {{input}}\n")
    assert see(*command).status == 0
    asked = [each for each in engine.requests if each.purpose == "answer" and "Route it." in text_of(each)]
    assert {(each.messages[0], each.messages[-1].content[:8]) for each in asked} == {
        (("system", "Route it."), "Ticket: ")
    }


@pytest.mark.parametrize(
    ("name", "cause"),
    [("loop.j2", "Jinja's `for`"), ("turns.md", "Can't send the turns"), ("bad.yaml", "Can't read")],
)
def test_what_an_instruction_file_cannot_hold_is_named(name, cause):
    sources = {"turns.md": "# User\nHi\n# Assistant\nYes\n# User\n{{q}}\n", "bad.yaml": "a: [\n"}
    Path(name).write_text(sources.get(name) or FORMS[name][0])
    with pytest.raises(InputError, match=cause):
        read_prompt(Path(name))
