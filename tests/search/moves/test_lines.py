"""Guides and rules: lines that are written from train rows, one at a time, and stay only if they pay."""

import html
import json
import re
from pathlib import Path

import pytest
from scripted import QUEUES, answer, numbers_in, text_of, ticket

from see_local.program import MAIN, Prompt, Reply, Row
from see_local.search.mistakes import option_named
from see_local.search.moves import guides, operators, rules
from see_local.search.proposing.proposers import ProposalLimits, Screen, one_line
from see_local.search.steps.rounds import Round
from see_local.search.steps.rows import find_mistakes
from see_local.views.report import differences

OPTIONS = {"max_examples": 0, "reasoning": "off", "max_tokens": 200_000}


def due(request):
    return QUEUES[numbers_in(request)[-1] % len(QUEUES)]


def told(request):
    """Right about the accounts, and about each queue that its instruction says to mind."""
    is_told = f"mind {due(request)}" in request.messages[0].content.lower()
    return due(request) if is_told else "accounts"


def author(line=lambda request: "Nothing of use here.", rule=lambda request: "Do your best always."):
    def write(request):
        if request.prefill in {"Rule:", "Revised:"}:
            return f" {rule(request)}"
        return f" {line(request)}" if request.prefill.endswith(":") else "Route the ticket somewhere."

    return write


def missed_queue(request):
    return re.search(r"Right answer: (\w+)", text_of(request))[1]


def after_a_round(search, *moves):
    search.lead_with().take([find_mistakes, Round(moves)])
    return search


def proposals(search, words):
    return [
        request
        for request in search.model.requests
        if request.purpose == "propose" and words in text_of(request)
    ]


def test_a_guide_has_a_line_for_each_label_from_its_own_train_rows(new_search):
    search = new_search(told, author(line=lambda request: f"Mind {due(request)}. It is so."), **OPTIONS)
    best = after_a_round(search, guides.write).winner
    assert dict(best.guide) == {queue: f"Mind {queue}." for queue in QUEUES}
    assert best.instruction.endswith("\n\n" + "\n".join(f"{q}: Mind {q}." for q in sorted(QUEUES)))
    assert search.test_score() == 1
    shown = [{number % 4 for number in numbers_in(each)} for each in proposals(search, "the same answer")]
    assert sorted(map(list, shown)) == [[0], [1], [2], [3]]
    assert max(number for request in proposals(search, "") for number in numbers_in(request)) < 100


def test_a_guide_of_headings_that_fails_is_written_again_with_the_instruction_in_view(searched):
    write = author(lambda r: f"Mind {due(r)}." if "<instruction>" in text_of(r) else "Some tickets")
    assert searched(told, write, **OPTIONS).test_score() == 1


def test_only_a_field_that_goes_wrong_gets_a_line(new_search):
    def reply(request):
        return json.dumps({"kind": "ticket", "route": {"queue": told(request)}})

    rows = [
        each | {"output": json.dumps({"kind": "ticket", "route": {"queue": each["output"]}})}
        for each in map(ticket, range(120))
    ]
    write = author(line=lambda request: "Mind billing, mind shipping, mind returns.")
    search = after_a_round(new_search(reply, write, task=rows, **OPTIONS), guides.write)
    assert (list(dict(search.winner.guide)), search.test_score()) == (["route.queue"], 1)
    assert all(f'Value: "{queue}"' in text_of(proposals(search, "needs a guide")[0]) for queue in QUEUES)


def test_rules_come_from_mistakes_of_one_kind(searched):
    search = searched(told, author(rule=lambda request: f"Mind {missed_queue(request)}."), **OPTIONS)
    assert sorted(search.winner.rules) == ["Mind billing.", "Mind returns.", "Mind shipping."]
    assert (search.test_score(), search.winner.guide) == (1, ())
    assert all(
        len({number % 4 for number in numbers_in(each)}) == 1 for each in proposals(search, "Write one rule")
    )


def test_a_rule_that_does_not_pay_is_left_out(new_search):
    search = after_a_round(new_search(told, author(), **OPTIONS), rules.add, guides.write)
    assert any(each.prompts[MAIN].rules for each in search.candidates)
    assert (search.winner.rules, search.winner.guide) == ((), ())


def test_the_result_and_the_report_show_what_each_rule_did(script, optimize, see):
    script(told, author(rule=lambda request: f"Mind {missed_queue(request)} <b>."))
    flags = "--max-examples", 0, "--reasoning", "off", "--max-tokens", 200_000
    changes = [each for each in optimize(*flags)["changes"] if each["move"] == "add rule"]
    page, dev = (
        Path(see("report", "run").out.strip()).read_text(),
        json.loads(Path("run/rows.json").read_text())["dev"],
    )
    assert len(changes) == 3
    for change in changes:
        [rule] = change["added"]
        assert {dev[place]["answers"][0] for place in change["fixed"]} == {rule.split()[1]}
        assert f"{len(change['fixed'])} fixed and 0 broken, of {change['rows']}" in page
        assert html.escape(rule) in re.search(r"(?s)<ins>.*</ins>", page)[0]
    assert "<b>" not in page


def test_a_long_prompt_is_edited_a_sentence_at_a_time(searched):
    lines = [f"- Policy {number} of the desk holds on every day of the week." for number in range(12)]
    lines[5] = "- Take care. Some go to billing."
    write = author(
        rule=lambda request: (
            "Mind billing."
            if "Some go" in request.messages[-1].content
            else "Be good to all of them, on each and every day of the week and year."
        )
    )
    search = searched(told, write, instruction="\n".join(lines), **OPTIONS)
    assert search.winner.instruction.splitlines()[:12:5] == [
        lines[0],
        "- Take care. Mind billing.",
        lines[10],
    ]
    assert not search.moves & {"semantic", "feedback", "lamarckian", "crossover"}


def test_options_get_no_guide_and_are_spelled_out_for_the_proposer(new_search):
    def row(number):
        return {
            "input": f"ticket no{number}\nA. first{number}\nB. second{number}",
            "output": "AB"[number % 2],
        }

    search = new_search(lambda request: "A", author(), task=list(map(row, range(120))), **OPTIONS)
    after_a_round(search, guides.write, rules.add)
    assert not proposals(search, "the same answer") + proposals(search, "needs a guide")
    assert re.search(
        r'Wrong answer: "first(\d+)"\nRight answer: "second\1"',
        text_of(proposals(search, "Write one rule")[0]),
    )


def test_lines_follow_a_rewording_and_its_kept_passages():
    prompt = (
        Prompt.written("Sort it. <keep>Be kind.</keep>")
        .with_rules(["Rule."])
        .with_guide({"b": "2", "a": "1"})
    )
    reworded = prompt.reworded("File it.")
    assert (prompt.wording, reworded.instruction) == (
        "Sort it.",
        "File it.\n\nBe kind.\n\na: 1\nb: 2\n\nRule.",
    )
    assert reworded.with_guide({}).with_rules([]).instruction == "File it.\n\nBe kind."
    assert Prompt.from_json(json.loads(json.dumps(reworded.to_json()))) == reworded


@pytest.mark.parametrize(
    ("reply", "line"),
    [
        (Reply('Rule: If so, say "no." This makes it', "length"), Reply('If so, say "no."')),
        (
            Reply("Rule: Use a city, e.g. Oslo, and 1.5 km.\nMore."),
            Reply("Use a city, e.g. Oslo, and 1.5 km."),
        ),
        (Reply('Rule: "Late parcels"'), Reply("Late parcels")),
        (Reply("Rule: If so, then", "length"), Reply("If so, then", "length")),
    ],
)
def test_a_line_is_the_first_whole_sentence(reply, line):
    assert one_line(reply, "Rule:") == line


def test_a_revised_line_must_keep_its_names():
    old = ["Give `high` or stay_home."]
    assert Screen([]).flaw(Reply("Always give high."), old, is_line=True) == "drops_a_name"
    assert Screen([]).flaw(Reply("Give high, or else stay_home."), old, is_line=True) is None


@pytest.mark.parametrize(("answer", "option"), [("(B)", "two"), ("A", "one"), ("C", None), ("one", None)])
def test_an_option_is_found_by_its_letter(answer, option):
    assert option_named(answer, Row((("input", "A question?\nA. one\n(B) two"),), ())) == option


def test_limits_grow_with_the_budget_as_far_as_the_context_allows():
    small, large, cramped = (
        ProposalLimits(100, 8192),
        ProposalLimits(1e6, 8192),
        ProposalLimits(1e6, 2048),
    )
    assert all(more > less for more, less in zip(vars(large).values(), vars(small).values(), strict=True))
    assert small.evidence < cramped.evidence == 1024


def test_a_larger_budget_shows_more_mistakes_and_allows_longer_advice(new_search):
    def examined(tokens):
        search = new_search(lambda request: answer(request, right=False), max_tokens=tokens)
        return proposals(after_a_round(search, operators.feedback), "got these cases wrong")[0]

    small, large = examined(20_000), examined(400_000)
    assert len(numbers_in(small)) < len(numbers_in(large))
    assert small.max_tokens < large.max_tokens


def test_differences_are_marked_by_word_in_a_line_that_is_much_the_same():
    pieces = list(
        differences("Keep.\nSort the mail by day.\nEnd.", "Keep.\nSort the post by day.\nEnd.\nNew.")
    )
    assert [(mark, text) for mark, text in pieces if mark != "same"] == [
        ("removed", "mail"),
        ("added", "post"),
        ("added", "New.\n"),
    ]
