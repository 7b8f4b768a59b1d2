"""Moves for a task with tools. They change words alone: never a tool's name or its schema."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from see_local.program import Prompt, Request, Row
from see_local.program.prompts.calls import calls_in
from see_local.program.prompts.tools import described, functions_in
from see_local.scoring.metrics.tool_call import MISSING, NEEDLESS
from see_local.search.ledger import Draft, Edit
from see_local.search.mistakes import Mistakes
from see_local.search.pool import Pool
from see_local.search.proposing.limits import SENTENCE_TOKENS
from see_local.search.proposing.metaprompt import ask, clip
from see_local.search.proposing.proposers import Proposers
from see_local.search.recipe import move
from see_local.search.sampling import Sampler
from see_local.search.setup import Setup

# A model leans one way or the other on any task, so these need no proposer.
CORRECTIONS = {
    NEEDLESS: (
        "First compare the request with each tool's description. Call a tool only if it does exactly what is "
        "asked. If none does, reply in one sentence that no tool fits, and call nothing.",
        "Often none of the tools is meant for the request. Never use a tool for another purpose than its "
        "own, and never make up an argument: say that you can't do it.",
    ),
    MISSING: (
        "If one of the tools does what is asked, always call it at once. "
        "Don't explain, and don't answer the request yourself.",
        "Take a tool's arguments from the request, and leave out optional ones. Don't ask for more details.",
    ),
}
FEWEST_OFFERS = 3  # Rows that offer a tool, for a new description of it to be worth scoring.


def are_offered(setup: Setup) -> bool:
    return setup.offers_tools


@move("when to call")
def when_to_call(pool: Pool, mistakes: Mistakes) -> Iterator[Draft]:
    """A rule against calling too often or too seldom, whichever the best prompt does more."""
    best = pool.best
    counts = Counter(each.feedback for each in mistakes.everywhere(best.program))
    for fault in (fault for fault, _ in counts.most_common() if fault in CORRECTIONS):
        for rule in CORRECTIONS[fault]:
            yield Draft(
                best.program.with_prompt(
                    best.program.last, best.prompt.with_rules([*best.prompt.rules, rule])
                ),
                (best,),
            )


@move("describe tool")
def describe(pool: Pool, mistakes: Mistakes, sampler: Sampler, proposers: Proposers) -> Iterator[Draft]:
    """A new description for each tool that is wrongly called or wrongly left out, the worst first."""
    best, shared = pool.best, pool.best.program.decoding.tools
    if not best.program.decoding.reads_calls:
        return
    missed, rows = mistakes.of(best), sampler.covering_order()
    confused = (_called(each.wanted) ^ _called(each.given) for each in mistakes.everywhere(best.program))
    counts = Counter(name for names in confused for name in sorted(names))
    descriptions = _descriptions(rows, shared, best.prompt)
    for name in (name for name, _ in counts.most_common() if name in descriptions):
        suited = sorted(
            (row for row in rows if name in _called(row.answer)), key=lambda row: row not in missed
        )
        wrongly = [row for row, cell in missed.items() if name in _called(cell.prediction.answer or "")]
        others = [row for row in wrongly if row not in suited]
        shown, old = proposers.limits.mistakes, descriptions[name]
        limit, seed = SENTENCE_TOKENS + proposers.room_for([old]), proposers.seed("tool")
        request = partial(_ask, name, old, suited[:shown], others[:shown], limit, seed)
        edit = Edit(proposers.fitted(request), part="description", inherited=(old,), put=partial(_put, name))
        yield Draft(best.program, (best,), (edit,))


def _descriptions(rows: Sequence[Row], shared: str, prompt: Prompt) -> dict[str, str]:
    """Of the tools that several rows offer. A name that they describe in different ways is not one tool."""
    found = defaultdict[str, list[str]](list)
    for row in rows:
        for name, tool in functions_in(described(row.tools or shared, prompt.descriptions)).items():
            found[name].append(tool["description"])
    return {name: own[0] for name, own in found.items() if len(own) >= FEWEST_OFFERS and len(set(own)) == 1}


def _called(answer: str) -> set[str]:
    return {call["name"] for call in calls_in(answer) or ()}


def _put(name: str, prompt: Prompt, description: str) -> Prompt:
    return prompt.with_descriptions({name: description})


def _ask(
    name: str, old: str, suited: list[Row], others: list[Row], max_tokens: int, seed: int, width: int
) -> Request:
    def listed(rows: list[Row]) -> str:
        return "\n".join(f"- {clip(row.text, width)}" for row in rows) or "(none seen)"

    values = {"suited": listed(suited), "others": listed(others)}
    return ask("tool", max_tokens, seed, name=name, description=old or "(none)", **values)
