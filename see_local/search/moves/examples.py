"""Moves on a prompt's examples and format. None of them needs a proposer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from see_local.data.splits import stratified
from see_local.program import Program, Row
from see_local.search.budget.lengths import NO_ROW
from see_local.search.filters import FIRST_RUNG
from see_local.search.ledger import Candidate, Draft
from see_local.search.recipe import answering, move
from see_local.search.state import Search

MISSED_AT_ONCE = 4
WORKED_SETS = (2, 4, 8)  # Examples that are added at once.
DRAWS = 6  # The most that a move offers in one round.
LABEL_PREFILLS = ("This is about", "The answer is")  # A small model picks a label better to end a sentence.
CHEAP_PREFIX = 0.02  # Of the budget.


@move("sample examples")
def sample(search: Search, name: str, vary_prefill: bool = True) -> Iterator[Draft]:
    """New sets of examples that cover the labels. The first sets are small, and try each prefill in turn."""
    parent, prefills = search.best, [search.best.prompts[name].prefill] * DRAWS
    if not search.pool.members:
        prefills = ["", *(_prefills(search, name) if vary_prefill else ())] * 2 * DRAWS
    size = max(search.sampler.small_set, len(parent.prompts[name].examples))
    for prefill in prefills:
        bare = parent.program.edited(name, examples=(), prefill=prefill)
        yield Draft(_grown(search, bare, name, size), (parent,), name)


@move("reference", answering)
def reference(search: Search, name: str, most: float = 0.33) -> Iterator[Draft]:
    """The reference, so that a search doesn't end below what needs no search. `most` is of the budget."""
    train, rows = set(search.train), search.reference().prompts[name].examples
    draft = search.start.with_examples(name, (row for row in rows if row in train or not search.calibrates))
    if search.budget.prefix(draft.program) + search.budget.rows(draft.program, FIRST_RUNG) <= most:
        yield draft


@move("grow")
def grow(search: Search, name: str) -> Iterator[Draft]:
    """More examples at the end of the best prompt, where its cached prefix still serves.

    Two smaller sets come before the largest. If the largest is expensive, its size is tried only once.
    """
    best, own = search.best, search.best.prompts[name].examples
    tried = (each for each in search.ledger.candidates.values() if each.move != reference.name)
    longest = max(len(each.prompts[name].examples) for each in tried)
    for draw in range(DRAWS):
        examples = (largest := _grown(search, best.program, name)).prompts[name].examples
        for sets in (1, 2):
            yield best.with_examples(name, examples[: len(own) + sets * search.sampler.small_set])
        if (draw == 0 and len(examples) > 1.5 * longest) or search.budget.prefix(largest) < CHEAP_PREFIX:
            # In covering order it would end on the commonest answers alone, and the model would favour them.
            yield best.with_examples(name, [*own, *stratified(examples[len(own) :], search.rng)])


@move("reformat", answering)
def reformat(search: Search, name: str, unless_labels_are_shown: bool = False) -> Iterator[Draft]:
    """The best prompt with each other prefill, and laid out as one message."""
    best, prompt, prefills = search.best, search.best.prompts[name], _prefills(search, name)
    if search.offers_tools or (unless_labels_are_shown and best.program.decoding.choices and prompt.examples):
        return
    for prefill in [*prefills, ""]:
        yield best.with_prompt(name, replace(prompt, layout="turns", prefill=prefill))
    if prefills and not search.train[0].history:
        yield best.with_prompt(name, replace(prompt, layout="message", prefill="Output:"))


@move("add missed", answering)
def add_missed(search: Search, name: str) -> Iterator[Draft]:
    """Add rows that the prompt gets wrong, at its end."""
    for member, missed in _missed_samples(search):
        yield member.with_examples(name, [*member.prompts[name].examples, *missed])


@move("swap missed", answering)
def swap_missed(search: Search, name: str) -> Iterator[Draft]:
    """Put rows that the prompt gets wrong in place of examples, with the same answer where there is one."""
    for member, missed in _missed_samples(search):
        if examples := list(member.prompts[name].examples):
            for row in missed:
                alike = [place for place, example in enumerate(examples) if example.answer == row.answer]
                examples[search.rng.choice(alike or range(len(examples)))] = row
            yield member.with_examples(name, examples)


@move("cross examples")
def cross(search: Search, name: str) -> Iterator[Draft]:
    """The first half of the best prompt's examples, followed by the last half of another member's."""
    best, *others = search.pool.members
    for other in sorted(others, key=lambda other: -search.pool.distance(best, other)):
        for first, second in ((best, other), (other, best)):
            head, tail = first.prompts[name].examples, second.prompts[name].examples
            yield first.with_examples(name, [*head[: len(head) // 2], *tail[len(tail) // 2 :]], second)


@move("reorder")
def reorder(search: Search, name: str) -> Iterator[Draft]:
    """Shuffle the later half of the examples, which affects a model most, or else all of them."""
    examples = search.best.prompts[name].examples
    for kept in [len(examples) // 2, 0] * (DRAWS // 2):
        shuffled = search.rng.sample(examples[kept:], len(examples) - kept)
        yield search.best.with_examples(name, [*examples[:kept], *shuffled])


@move("prune")
def prune(search: Search, name: str) -> Iterator[Draft]:
    """Drop a quarter of the examples."""
    examples = search.best.prompts[name].examples
    for _ in range(DRAWS if examples else 0):
        dropped = search.rng.sample(examples, max(1, len(examples) // 4))
        yield search.best.with_examples(name, [example for example in examples if example not in dropped])


@move("worked examples", answering)
def worked(search: Search, name: str) -> Iterator[Draft]:
    """For a prompt that reasons in steps: its own replies to train rows that it got right."""
    best, prompt = search.best, search.best.prompts[name]
    if not prompt.reasoning or prompt.reasoning.mode != "steps":
        return
    solved = [
        replace(row, worked=cell.prediction.reply.text.strip())
        for row, cell in search.mistakes.tried(best).items()
        if cell.score == 1 and cell.prediction.reply.finish == "stop"
    ]
    for size in WORKED_SETS:
        yield best.with_examples(name, [*prompt.examples, *stratified(solved, search.rng)[:size]])


@move("own replies", answering)
def own_replies(search: Search, name: str) -> Iterator[Draft]:
    """For rows with no answers: the replies to train rows that the metric gave full marks."""
    passed = {
        row: replace(row, answers=(cell.prediction.answer,))
        for member in reversed(search.pool.members)
        for row, cell in search.mistakes.tried(member).items()
        if cell.score == 1 and cell.prediction.answer and not row.answers
    }
    for size in WORKED_SETS if passed else ():
        yield search.best.with_examples(name, search.rng.sample([*passed.values()], min(size, len(passed))))


def _grown(search: Search, program: Program, name: str, most: int | None = None) -> Program:
    """A prompt that can't learn from labelled rows gets its own replies, from runs that ended right."""
    rows = None if name in answering(search) else search.traces.examples(program, name)
    return search.sampler.grown(program, name, most, rows)


def _prefills(search: Search, name: str) -> Sequence[str]:
    program = search.best.program.edited(name, prefill="Answer:")
    needs = (need for request in program.requests(NO_ROW) for need in request.needs)
    if name != search.last or program.decoding.tools or search.engine.lacks.intersection(needs):
        return ()
    return LABEL_PREFILLS if program.decoding.choices else ["Answer:"]


def _missed_samples(search: Search) -> Iterator[tuple[Candidate, list[Row]]]:
    """None for a task with labels. There they bias the model to other labels, and `rebalance` does better."""
    for member in [] if search.labels else search.pool.members * DRAWS:
        if missed := [row for row in search.mistakes.of(member) if row.answers]:
            yield member, search.rng.sample(missed, min(MISSED_AT_ONCE, len(missed)))
