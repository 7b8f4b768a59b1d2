"""No score counts a row that a search has seen, and no prompt ships a row that the data no longer has."""

import json
from pathlib import Path

import pytest
from kinds import KINDS, STEP
from scripted import INSTRUCTION, answer, luck, numbers_in, program_in, text_of, ticket, write_rows

from see_local.engines.protocol import ModelInfo
from see_local.fitting.confidence import held_out
from see_local.runs.folder import RunFolder

FLAGS = "--instruction", INSTRUCTION, "--max-examples", 8, "--max-tokens", 30_000
FORMS = ("messages", "python")


def mailed(number):
    return {
        "input": f"{ticket(number)['input']} from user{number}@example.org",
        "output": ticket(number)["output"],
    }


def grouped(number, group=None):
    return ticket(number) | {"customer": f"c{group if group is not None else number // 4}"}


def rows_file(rows, name="rows.jsonl"):
    return write_rows(Path(name), rows)


def task_in(run):
    return RunFolder(Path(run)).task()


def numbers(rows):
    return {int(row.text.split()[1][2:]) for row in rows}


def exported(see, form):
    if form == "python":
        assert see("export", "run", "--format", form, "--output", "out").status == 0
        return Path("out")
    Path("out.json").write_text(see("export", "run", "--format", form).out)
    return Path("out.json")


def test_examples_come_only_from_todays_rows_with_todays_labels(script, optimize):
    script()
    optimize(*FLAGS, task=rows_file(map(mailed, range(200))))
    deleted, relabelled, masked, *kept = (min(numbers([row])) for row in program_in().examples)
    rows = {number: mailed(number) for number in range(200) if number != deleted}
    rows[relabelled]["output"] = ticket(relabelled + 1)["output"]
    rows[masked]["input"] = f"{ticket(masked)['input']} from [EMAIL]"
    result = optimize("--from", "run", task=rows_file(rows.values()), folder="next")
    shown = [
        {"input": e["input"]["input"], "output": e["answers"][0]}
        for e in result["baseline"]["prompt"]["examples"]
    ]
    assert shown == [rows[number] for number in (relabelled, *kept)]
    stored = "".join(file.read_text() for file in Path("next").glob("*.json"))
    assert not any(f"user{number}@" in stored for number in (deleted, masked))


def test_masked_rows_keep_their_splits_and_no_address_is_passed_on(script, optimize):
    script()
    optimize(*FLAGS, task=rows_file(map(mailed, range(200))))
    masked = (row | {"input": f"{row['input']} from <email>"} for row in map(ticket, range(200)))
    optimize("--from", "run", task=rows_file(masked), folder="next")
    assert numbers(task_in("next").test) == numbers(task_in("run").test)
    assert not any("@example.org" in file.read_text() for file in Path("next").glob("*.json"))


def test_a_steps_examples_go_with_their_rows(script, optimize):
    script((kind := KINDS["pipeline"]).model)
    flags = "--step", STEP[1].replace("=", "=task/"), "--max-tokens", 30_000
    optimize(*flags, task=kind.write("task", 120))
    [deleted] = numbers(program_in().prompts["key"].examples[:1])
    rows_file((kind.row(number) for number in range(120) if number != deleted), "task/rows.jsonl")
    result = optimize(*flags, "--from", "run", task="task", folder="next")
    assert f"no{deleted} " not in json.dumps(result) + Path("next/manifest.json").read_text()


def test_must_pass_rows_are_read_again(script, optimize):
    script()
    must = rows_file(map(mailed, (500, 501)), "must.jsonl")
    optimize(*FLAGS, "--must-pass", must, task=rows_file(map(ticket, range(100))))
    rows_file([mailed(501)], must)
    optimize("--from", "run", task="rows.jsonl", folder="next")
    assert numbers(task_in("next").must_pass) == {501}


def test_an_error_bound_counts_each_family_once(script, optimize):
    script()
    copies = (
        row | {"input": form.format(row["input"])}
        for row in map(ticket, range(100))
        for form in ("{}", "Re: {}")
    )
    optimize(*FLAGS, task=rows_file(copies))
    rows = held_out(task_in("run"), program := program_in(), 0.1)
    families = [row.text.removeprefix("Re: ") for row in (*rows, *set(program.examples))]
    assert len(rows) == len(set(families[: len(rows)])) == 60 - len(set(families[len(rows) :]))
    assert not set(families[: len(rows)]) & set(families[len(rows) :])


@pytest.mark.parametrize("form", [None, *FORMS])
def test_new_rows_of_a_searched_group_are_left_out(script, finished, see, form):
    script()
    finished(*FLAGS, "--group-column", "customer", task=rows_file(map(grouped, range(200))))
    groups = sorted({int(row.group[1:]) for row in task_in("run").train})[:10]
    new = [grouped(1000 + n, groups[n % 10]) for n in range(40)] + [grouped(n) for n in range(2000, 2012)]
    entry, new = exported(see, form) if form else "run", rows_file(new, "new.jsonl")
    assert json.loads(see("eval", entry, new, "--json").out)["rows"] == 12
    compared = json.loads(see("compare", "run", entry, new, "--json").out)
    assert (compared["rows"], compared["left_out"]) == (12, 40)


def test_a_must_pass_row_takes_its_group_and_its_copies_out_of_the_test_rows(script, finished, optimize):
    script()
    flags, rows = (*FLAGS, "--group-column", "customer"), rows_file(map(grouped, range(200)))
    finished(*flags, task=rows)
    *groups, last = sorted({int(row.group[1:]) for row in task_in("run").test})[:4]
    copy = grouped(4 * last, 999) | {"input": f"Re: {ticket(4 * last)['input']}"}
    must = rows_file([*(grouped(1000 + group, group) for group in groups), copy], "must.jsonl")
    result = optimize(*flags, "--must-pass", must, task=rows, folder="gated")
    assert result["splits"]["test"] == len(task_in("run").test) - 16


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("change", [str, str.upper, "Re: {}".format])
def test_an_export_knows_every_row_that_was_searched(script, finished, see, form, change):
    script()
    result = finished(*FLAGS, task=rows_file(map(ticket, range(120))))
    again = (row | {"input": change(row["input"])} for row in map(ticket, range(120)))
    script(lambda request: "billing")
    scored = see("eval", exported(see, form), rows_file(again, "again.jsonl"), "--json")
    assert (json.loads(scored.out)["rows"], "72 of these 120 rows" in scored.err) == (
        result["splits"]["test"],
        True,
    )


def test_a_test_split_loses_the_searched_rows_too(script, finished, see, tickets):
    script()
    finished(*FLAGS, task=rows_file(map(ticket, range(190, 230))))
    searched = numbers(task_in("run").train + task_in("run").dev)
    assert json.loads(see("eval", "run", tickets, "--json").out)["rows"] == len(
        set(range(200, 260)) - searched
    )


def test_rows_that_a_model_labelled_are_never_test_rows_later(script, optimize):
    engine = script()
    engine.auxiliaries = {"big/model": ModelInfo("big/model", 4096)}
    unlabelled = rows_file(({"input": ticket(n)["input"]} for n in range(100, 240)), "unlabelled.jsonl")
    flags = "--proposer", "big/model", "--unlabelled", unlabelled
    first = optimize(*FLAGS, *flags, task=rows_file(map(ticket, range(60))))
    assert first["unlabelled"]["model_labelled"] == 140
    optimize("--from", "run", task=rows_file(map(ticket, range(260))), folder="next")
    assert len(task_in("next").rows) == 260
    assert numbers(task_in("next").test).isdisjoint(range(100, 240))


def test_a_near_copy_of_a_test_row_is_not_labelled_for_the_search(script, optimize, tickets):
    script().auxiliaries = {"big/model": ModelInfo("big/model", 4096)}
    texts = (f"Re: {ticket(n)['input']}" for n in range(250, 270))
    unlabelled = rows_file(({"input": text} for text in texts), "unlabelled.jsonl")
    optimize(*FLAGS, "--proposer", "big/model", "--unlabelled", unlabelled)
    assert {row.text for row in task_in("run").unlabelled} == {
        f"Re: {ticket(n)['input']}" for n in range(260, 270)
    }


def test_cross_validation_never_scores_the_baseline_on_its_own_examples(script, optimize):
    script()
    optimize(*FLAGS, task=rows_file(map(ticket, range(100))))
    assert program_in().examples
    engine = script(lambda request: answer(request, numbers_in(request).count(numbers_in(request)[-1]) > 1))
    result = optimize("--from", "run", "--cross-validate", task="rows.jsonl", folder="next")
    assert (result["is_estimate"], result["baseline"]["test"], bool(engine.requests)) == (True, 0, True)


def test_a_chain_remembers_rows_that_leave_and_return(script, optimize):
    script()
    optimize(*FLAGS, task=rows_file(map(ticket, range(150))), folder="0")
    optimize("--from", "0", task=rows_file(map(ticket, range(75, 150))), folder="1")
    optimize("--from", "1", task=rows_file(map(ticket, range(150))), folder="2")
    searched = {number for run in "01" for number in numbers(task_in(run).train + task_in(run).dev)}
    assert len(task_in("2").test) > 20
    assert numbers(task_in("2").test).isdisjoint(searched)


def test_each_link_that_keeps_the_prompt_raises_the_proof(script, optimize, see):
    script(lambda request: answer(request, luck(text_of(request)) < 0.7))
    results = [optimize(*FLAGS, folder="0")]
    results += [optimize("--from", str(link), "--seed", link + 1, folder=str(link + 1)) for link in range(2)]
    assert [(each["tries"], each["recommended"]) for each in results] == [(n, "baseline") for n in (1, 2, 3)]
    assert "proof takes p ≤ 0.0056" in see("resume", "2").out


@pytest.mark.parametrize("form", ["text", "messages", "vllm"])
def test_every_export_says_how_many_rows_it_holds(finished, see, form):
    finished(*FLAGS)
    assert (
        f"carries {len(program_in().examples)} of your labelled rows"
        in see("export", "run", "--format", form).err
    )
