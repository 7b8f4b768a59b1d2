"""Moves for a task with tools. They change words alone: never a tool's name or its schema."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from see_local.program import Prompt, Request, Row
from see_local.program.prompts.calls import calls_in
from see_local.program.prompts.tools import described, functions_in
from see_local.scoring.metrics.tool_call import MISSING, NEEDLESS
from see_local.search.ledger import Draft, Edit
from see_local.search.moves.rules import with_rule
from see_local.search.proposing.metaprompt import ask, clip
from see_local.search.proposing.proposers import SENTENCE_TOKENS
from see_local.search.recipe import answering, move
from see_local.search.state import Search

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


@move("when to call", answering)
def when_to_call(search: Search, name: str) -> Iterator[Draft]:
    """A rule against calling too often or too seldom, whichever the best prompt does more."""
    counts = Counter(each.feedback for each in search.mistakes.everywhere(search.best.program))
    for fault, _ in counts.most_common():
        for rule in CORRECTIONS.get(fault, ()):
            yield search.best.with_prompt(name, with_rule(search.best.prompts[name], rule))


@move("describe tool", answering)
def describe(search: Search, name: str) -> Iterator[Draft]:
    """A new description for each tool that is wrongly called or wrongly left out, the worst first."""
    if not (best := search.best).program.decoding.reads_calls:
        return
    rows, mistakes = search.sampler.covering_order(), search.mistakes.everywhere(best.program)
    counts = Counter(tool for each in mistakes for tool in sorted(_called(each.wanted) ^ _called(each.given)))
    descriptions = _descriptions(rows, best.program.decoding.tools, best.prompts[name])
    for tool in (tool for tool, _ in counts.most_common() if tool in descriptions):
        yield best.with_edits(name, _described(search, tool, descriptions[tool], rows))


def _described(search: Search, tool: str, old: str, rows: Sequence[Row]) -> Edit:
    missed, proposers = search.mistakes.of(search.best), search.proposers
    suited = sorted((row for row in rows if tool in _called(row.answer)), key=lambda row: row not in missed)
    wrongly = (row for row, cell in missed.items() if tool in _called(cell.prediction.answer or ""))
    lists = {"suited": suited, "others": [row for row in wrongly if row not in suited]}
    limit, seed, shown = (
        SENTENCE_TOKENS + proposers.room(old),
        proposers.seed("tool"),
        proposers.limits.mistakes,
    )

    def request_at(width: int) -> Request:
        lines = {key: "\n".join(f"- {clip(row.text, width)}" for row in lists[key][:shown]) for key in lists}
        values = {key: text or "(none seen)" for key, text in lines.items()}
        return ask("tool", limit, seed, name=tool, description=old or "(none)", **values)

    request = proposers.fitted(request_at)
    return Edit(
        request, None, "description", (old,), lambda prompt, new: prompt.with_descriptions({tool: new})
    )


def _descriptions(rows: Sequence[Row], shared: str, prompt: Prompt) -> dict[str, str]:
    """Of the tools that several rows offer. A name that they describe in different ways is not one tool."""
    found = defaultdict[str, list[str]](list)
    for row in rows:
        for name, tool in functions_in(described(row.tools or shared, prompt.descriptions)).items():
            found[name].append(tool["description"])
    return {name: own[0] for name, own in found.items() if len(own) >= FEWEST_OFFERS and len(set(own)) == 1}


def _called(answer: str) -> set[str]:
    return {call["name"] for call in calls_in(answer) or ()}
