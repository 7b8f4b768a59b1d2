"""Moves that add, revise, drop or merge single lines, so that a long instruction is never rewritten whole.

A proposer is shown mistakes of one kind, says what they have in common, and then writes one sentence.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from see_local.program import Prompt, Request, normalize
from see_local.program.prompts.tools import functions_in
from see_local.program.reading.words import words_in
from see_local.search.budget.pricing import Budget
from see_local.search.ledger import Candidate, Draft, Edit, Ledger
from see_local.search.mistakes import Mistake, Mistakes, option_named
from see_local.search.moves.guides import with_line
from see_local.search.pool import Pool
from see_local.search.proposing.limits import SENTENCE_TOKENS
from see_local.search.proposing.metaprompt import ask, clip, following
from see_local.search.proposing.proposers import Proposers
from see_local.search.proposing.screening import sentences
from see_local.search.recipe import move

DRAWS = 3  # Rules from one sample of mistakes, which the proposer reads once for them all.
RECENT = 64  # Candidates outside the pool that may be merged.
LAPS = 2  # Samples from each group.
TEMPERATURE = 0.7  # At SEE's 0.5, the draws are nearly the same.
THINKING_SHARE = 0.04  # Of the budget, at most, for a proposer's thinking about one sample.

Put = Callable[[Prompt, str], Prompt]


@move("add rule")
def add(pool: Pool, mistakes: Mistakes, proposers: Proposers, rng: Random) -> Iterator[Draft]:
    for member, group in _samples(pool, mistakes, proposers, rng):
        for _ in range(DRAWS):
            yield with_new_rule(member, group, proposers)


@move("think of rule")
def think(
    pool: Pool, mistakes: Mistakes, proposers: Proposers, budget: Budget, rng: Random
) -> Iterator[Draft]:
    """As `add`, with the pattern found in the proposer's own thinking mode."""
    for member, group in _samples(pool, mistakes, proposers, rng) if proposers.can_think else ():
        draft = with_new_rule(member, group, proposers, thinking=True)
        if budget.writing([draft]) > THINKING_SHARE:
            return
        yield draft


@move("revise line")
def revise(pool: Pool, mistakes: Mistakes, proposers: Proposers, rng: Random) -> Iterator[Draft]:
    """Rewrites the one line that has most to do with some mistakes."""
    for member, group in _samples(pool, mistakes, proposers, rng):
        if lines := _revisable(member.prompt, group[0].field):
            line = max(lines, key=partial(_relevance, group))
            request = ask("revise", proposers.room_for([line]), proposers.seed("revise"), line=line)
            edit = _after_pattern(request, member.prompt, group, proposers)
            yield Draft(member.program, (member,), (replace(edit, inherited=(line,), put=lines[line]),))


@move("drop rule")
def drop(pool: Pool) -> Iterator[Draft]:
    """The best prompt without each rule, and without its guide. A tie goes to the shorter prompt."""
    best, rules = pool.best, pool.best.prompt.rules
    shorter = [best.prompt.with_rules([rule for rule in rules if rule != dropped]) for dropped in rules]
    for prompt in [*shorter, best.prompt.with_guide({})]:
        yield Draft(best.program.with_prompt(best.program.last, prompt), (best,))


@move("merge")
def merge(pool: Pool, ledger: Ledger) -> Iterator[Draft]:
    """The best prompt with the lines of one that wins on other rows. A label keeps its newer line."""
    best, recent = pool.best, list(ledger.candidates.values())[-RECENT:]
    known = sorted({*pool.members, *recent}, key=lambda each: each.id)
    lines = dict.fromkeys(line for each in known for line in each.prompt.guide)
    ages = {line: age for age, line in enumerate(lines)}
    for other in pool.rivals(known):
        guide = dict(sorted([*best.prompt.guide, *other.prompt.guide], key=ages.__getitem__))
        prompt = best.prompt.with_guide(guide).with_rules([*best.prompt.rules, *other.prompt.rules])
        prompt = prompt.with_descriptions(dict([*other.prompt.descriptions, *best.prompt.descriptions]))
        yield Draft(best.program.with_prompt(best.program.last, prompt), (best, other))


def _samples(
    pool: Pool, mistakes: Mistakes, proposers: Proposers, rng: Random
) -> Iterator[tuple[Candidate, list[Mistake]]]:
    """From each group of the best member, and then of each member that wins on other rows."""
    groups = [
        (each, group) for each in (pool.best, *pool.rivals(pool.members)) for group in mistakes.groups(each)
    ]
    for member, group in groups * LAPS:
        yield member, rng.sample(group, min(len(group), proposers.limits.mistakes))


def with_new_rule(
    member: Candidate, group: Sequence[Mistake], proposers: Proposers, thinking: bool = False, step: str = ""
) -> Draft:
    request = ask("rule", SENTENCE_TOKENS, proposers.seed("rule"))
    edit = _after_pattern(
        request, member.program.prompts[step or member.program.last], group, proposers, thinking
    )
    edit = replace(edit, step=step, put=lambda prompt, rule: prompt.with_rules([*prompt.rules, rule]))
    return Draft(member.program, (member,), (edit,))


def _after_pattern(
    request: Request,
    prompt: Prompt,
    group: Sequence[Mistake],
    proposers: Proposers,
    thinking: bool = False,
) -> Edit:
    """Two turns: what the mistakes have in common, and then the request for a line."""
    limits, seed = proposers.limits, proposers.seed("pattern")
    length = "one sentence" if limits.advice < 2 * SENTENCE_TOKENS else "one short paragraph"
    values = {"instruction": prompt.searched, "length": length}

    def pattern_at(width: int) -> Request:
        listed = "\n\n".join(_shown(mistake, width) for mistake in group)
        first = replace(
            ask("pattern", limits.advice, seed, mistakes=listed, **values), temperature=TEMPERATURE
        )
        return replace(first, thinking=True, max_tokens=limits.thinking, stop=()) if thinking else first

    def then(advice: str) -> Request:
        """Thinking that was cut off leaves no advice, and a turn can't be empty."""
        return following(pattern, advice or "I am not sure.", replace(request, temperature=TEMPERATURE))

    pattern = proposers.fitted(pattern_at, next_turn=request)
    return Edit(pattern, then, "line")


def _shown(mistake: Mistake, width: int) -> str:
    def spelled_out(answer: str) -> str:
        option = option_named(answer, mistake.row)
        return f"{mistake.field} is {answer}" if mistake.field else f'"{option}"' if option else answer

    lines = {
        "Tools": " ".join(
            f"{name}: {tool['description']}" for name, tool in functions_in(mistake.row.tools).items()
        ),
        "Input": mistake.row.text,
        "Wrong answer": spelled_out(mistake.given) or "(none)",
        "Right answer": spelled_out(mistake.wanted),
        "Feedback": mistake.feedback,
    }
    return "\n".join(f"{name}: {clip(text, width)}" for name, text in lines.items() if text)


def _revisable(prompt: Prompt, field: str) -> dict[str, Put]:
    """Lines, each with a way to replace it: the field's, or the rules and a long wording's sentences."""

    def as_rule(old: str, prompt: Prompt, new: str) -> Prompt:
        return prompt.with_rules([new if rule == old else rule for rule in prompt.rules])

    def in_wording(old: str, prompt: Prompt, new: str) -> Prompt:
        return prompt.reworded(prompt.wording.replace(old, new, 1))

    if line := dict(prompt.guide).get(field):
        return {line: partial(with_line, field)}
    parts = itertools.chain(*map(sentences, prompt.wording.splitlines())) if prompt.is_long else ()
    own: dict[str, Put] = {
        part: partial(in_wording, part) for part in (each.lstrip("-*• ") for each in parts) if part
    }
    return own | {rule: partial(as_rule, rule) for rule in prompt.rules}


def _relevance(group: Sequence[Mistake], line: str) -> tuple[float, ...]:
    """By the words that it shares with the answers, and then with the rows."""

    def shared(texts: Iterator[str]) -> float:
        return len(own.intersection(words_in(normalize(" ".join(texts))))) / math.sqrt(1 + len(own))

    own = set(words_in(normalize(line)))
    answers = (f"{each.field.replace('.', ' ')} {each.wanted} {each.given}" for each in group)
    return shared(answers), shared(each.row.text for each in group)
