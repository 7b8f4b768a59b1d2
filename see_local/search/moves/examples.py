"""Moves on a prompt's examples and format. None of them needs a proposer.

`unlist` and `rebalance` correct a bias toward a few labels, which causes most of a small model's mistakes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from see_local.data.splits import stratified
from see_local.program import Program, Row, labels_mentioned, normalize
from see_local.scoring import Cell
from see_local.search.budget.pricing import NO_ROW
from see_local.search.ledger import Candidate, Draft
from see_local.search.pool import FIRST_RUNG
from see_local.search.recipe import answering, move
from see_local.search.state import Search

MISSED_AT_ONCE = 4
WORKED_SETS = (2, 4, 8)  # Examples that are added at once.
DRAWS = 6  # The most that a move offers in one round.
LABEL_PREFILLS = ("This is about", "The answer is")  # A small model picks a label better to end a sentence.
CHEAP_PREFIX = 0.02  # Of the budget.
DAMPING = 0.7  # A full correction overshoots.
LARGEST_FACTOR = 2
KEPT_TAIL = 3  # The last examples affect a model so much that changing them would hide the correction.
IN_PLACE_OF_A_LIST = "those in the examples"


@move("sample examples")
def sample(search: Search, name: str, vary_prefill: bool = True) -> Iterator[Draft]:
    """New sets of examples that cover the labels. The first sets are small, and try each prefill in turn."""
    parent, prefills = search.best, [search.best.prompts[name].prefill] * DRAWS
    if not search.pool.members:
        prefills = ["", *(_prefills(search, name) if vary_prefill else ())] * 2 * DRAWS
    size = max(search.small_set, len(parent.prompts[name].examples))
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
            yield best.with_examples(name, examples[: len(own) + sets * search.small_set])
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
    runs = search.mistakes.tried(best).items()
    replies = ((row, cell.prediction.reply) for row, cell in runs if cell.score == 1)
    solved = [replace(row, worked=reply.text.strip()) for row, reply in replies if reply.finish == "stop"]
    for size in WORKED_SETS:
        yield best.with_examples(name, [*prompt.examples, *stratified(solved, search.rng)[:size]])


@move("own replies", answering)
def own_replies(search: Search, name: str) -> Iterator[Draft]:
    """For rows with no answers: the replies to train rows that the metric gave full marks."""
    runs = (run for member in reversed(search.pool.members) for run in search.mistakes.tried(member).items())
    replies = ((row, cell.prediction.answer) for row, cell in runs if cell.score == 1 and not row.answers)
    passed = {row: replace(row, answers=(reply,)) for row, reply in replies if reply}
    for size in WORKED_SETS if passed else ():
        yield search.best.with_examples(name, search.rng.sample([*passed.values()], min(size, len(passed))))


def _grown(search: Search, program: Program, name: str, most: int = 0) -> Program:
    """A prompt that can't learn from labelled rows gets its own replies, from runs that ended right."""
    rows = None if name in answering(search) else search.traces.examples(program, name)
    return search.grown(program, name, most, rows)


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


@move("unlist")
def unlist(search: Search, name: str) -> Iterator[Draft]:
    """Take the list of labels out of the instruction. It biases the model, and the examples show them."""
    prompt = search.best.prompts[name]
    yield search.best.with_prompt(name, prompt.reworded(without_list(prompt.wording, search.labels)))


@move("rebalance", answering)
def rebalance(search: Search, name: str) -> Iterator[Draft]:
    """Show more of the labels that a prompt gives too seldom, and fewer of those that it gives too often."""
    for member in (search.best, *search.pool.members):
        if examples := member.prompts[name].examples:
            remixed = _remixed(search, examples, _factors(search.evaluator.cells[member.program]))
            # Any excess is cut from the front.
            yield member.with_examples(name, search.sizer.fitting(member.program, name, remixed[::-1])[::-1])


def lists_labels(search: Search) -> bool:
    wordings = (prompt.wording for prompt in search.best.prompts.values())
    return any(wording != without_list(wording, search.labels) for wording in wordings)


def shows_labels(search: Search) -> bool:
    return bool(search.labels and search.best.program.examples)


def hides_a_label(search: Search, program: Program) -> bool:
    """Whether a prompt neither names nor shows a label that the user's prompt lists."""
    for name, prompt in program.prompts.items():
        original, labels = search.start.prompts[name].wording, frozenset(search.labels)
        if without_list(original, search.labels) != original:
            unnamed = labels_mentioned(original, labels) - labels_mentioned(prompt.instruction, labels)
            if unnamed - set(map(_label, prompt.examples)):
                return True
    return False


@lru_cache
def without_list(wording: str, labels: tuple[str, ...]) -> str:
    """Only a bare list of all the labels is removed. One that says anything about them stays.

    So does a list of numbers or letters, which is a scale or a set of options, and part of its sentence.
    """
    if all(len(label) < 2 or not any(map(str.isalpha, label)) for label in labels):
        return wording
    names = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    label = rf"""["'`]?(?<!\w)(?:{names})(?!\w)["'`]?"""
    gap = r"(?:,? (?:and|or) |\s*[,;/|]\s*)"
    whole = rf"{label}(?:{gap}{label}){{{max(2, len(labels) - 1)},}}"
    wording = re.sub(rf"(?<= of):\s+(?={whole})", " ", wording, flags=re.IGNORECASE)
    return re.sub(whole, IN_PLACE_OF_A_LIST, wording, flags=re.IGNORECASE)


def _factors(cells: Mapping[Row, Cell]) -> dict[str, float]:
    """For each label, how many times as often it should be shown."""
    due = Counter(map(_label, cells))
    answers = (row.answer if cell.score == 1 else cell.prediction.answer for row, cell in cells.items())
    given = Counter(normalize(answer or "") for answer in answers)
    factors = {label: ((due[label] + 1) / (given[label] + 1)) ** DAMPING for label in due}
    return {label: min(LARGEST_FACTOR, max(1 / LARGEST_FACTOR, factor)) for label, factor in factors.items()}


def _remixed(search: Search, examples: Sequence[Row], factors: dict[str, float]) -> list[Row]:
    shown, head = Counter(map(_label, examples)), list(examples[:-KEPT_TAIL])
    spare, used, rng = defaultdict[str, list[Row]](list), set(examples), search.rng
    for row in rng.sample(search.train, len(search.train)):
        spare[_label(row)] += [] if row in used else [row]
    for label, factor in factors.items():
        change = max(1, int(shown[label] * factor + rng.random())) - shown[label]
        for row in [row for row in reversed(head) if _label(row) == label][: max(0, -change)]:
            head.remove(row)
        for row in spare[label][: max(0, change)]:
            head.insert(rng.randint(0, len(head)), row)
    return [*head, *examples[-KEPT_TAIL:]]


def _label(row: Row) -> str:
    return normalize(row.answer)
