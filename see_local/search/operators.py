"""SEE's five operators. Each yields drafts whose instruction the model is to write; the rest is inherited."""

from collections.abc import Iterator, Sequence
from functools import partial

from see_local.engines.protocol import Request
from see_local.prompt import Prompt
from see_local.search.candidates import Candidate, Draft
from see_local.search.evidence import clip, clipped_pairs, trimmed_to_fit
from see_local.search.examples import covering_order
from see_local.search.metaprompt import ask
from see_local.search.state import Search
from see_local.task import Row

INITIAL_POOL = 15
PAIRS_SHOWN, MOST_PAIRS = 5, 12
MISTAKES_SHOWN = 4
PROMPTS_SHOWN = 4
ADVICE_TOKENS = 64


def lamarckian(search: Search) -> Iterator[Draft]:
    """From some pairs, the instruction that produced them. This is APE's forward proposal."""
    best = search.pool.best
    limit = _length_limit(search, [best])
    for _ in range(INITIAL_POOL):
        request = partial(_ask_about_pairs, some_pairs(search), limit, search.seed("lamarckian"))
        yield Draft(best.prompt, (best,), trimmed_to_fit(search, request))


def feedback(search: Search) -> Iterator[Draft]:
    """For each member, an examiner explains its mistakes, and an improver acts on the advice."""
    for member in search.pool.members:
        if missed := search.missed(member):
            rows = search.rng.sample(missed, min(MISTAKES_SHOWN, len(missed)))
            examine = partial(_ask_examiner, search, member.prompt, rows, search.seed("examiner"))
            improve = partial(
                _ask_improver, member.prompt, _length_limit(search, [member]), search.seed("improver")
            )
            yield Draft(member.prompt, (member,), trimmed_to_fit(search, examine), improve)


def eda(search: Search) -> Iterator[Draft]:
    """From several unlike prompts in random order, one more."""
    if len(parents := _unlike(search)) > 1:
        yield _fuse(search, "eda", parents, search.rng.sample(parents, len(parents)), order="")


def eda_index(search: Search) -> Iterator[Draft]:
    """EDA, with the prompts in rank order."""
    if len(parents := _unlike(search)) > 1:
        yield _fuse(search, "eda", parents, parents[::-1], order="They run from the worst to the best.")


def crossover(search: Search) -> Iterator[Draft]:
    """From the best two, a child that covers both."""
    if len(parents := _distinct_instructions(search)[:2]) > 1:
        yield _fuse(search, "crossover", parents, parents)


def crossover_distinct(search: Search) -> Iterator[Draft]:
    """Crossover of the best and the one whose performance vector is furthest from it."""
    if len(ranking := _distinct_instructions(search)) > 1:
        parents = [ranking[0], max(ranking[1:], key=partial(search.pool.distance, ranking[0]))]
        yield _fuse(search, "crossover", parents, parents)


def semantic(search: Search) -> Iterator[Draft]:
    """For each member, its instruction in other words."""
    for member in search.pool.members:
        if member.prompt.wording:
            yield Draft(member.prompt, (member,), rewording(search, member))


def semantic_of_best(search: Search) -> Iterator[Draft]:
    """Phase 0 from the user's prompt: enough rewordings of it to fill the pool."""
    if search.pool.best.prompt.wording:
        for _ in range(INITIAL_POOL - 1):
            yield next(semantic(search))


def some_pairs(search: Search) -> list[Row]:
    """A few train rows, or one for each label where there are more of those."""
    return covering_order(search)[: min(MOST_PAIRS, max(PAIRS_SHOWN, len(search.evaluator.grading.labels)))]


def rewording(search: Search, member: Candidate) -> Request:
    limit = _length_limit(search, [member])
    return ask("semantic", limit, search.seed("semantic"), instruction=member.prompt.wording)


def _distinct_instructions(search: Search) -> list[Candidate]:
    """The best holder of each instruction, best first.

    With extensions the members may differ only in their examples, so losers of races make up the number.
    """
    ranking = list(search.pool.members)
    if search.settings.extensions:
        ranking += sorted(list(search.ledger.candidates.values())[-50:], key=search.pool.margin, reverse=True)
    holders: dict[str, Candidate] = {}
    for candidate in ranking:
        holders.setdefault(candidate.prompt.wording, candidate)
    return [candidate for instruction, candidate in holders.items() if instruction][: PROMPTS_SHOWN + 1]


def _unlike(search: Search) -> list[Candidate]:
    """The best, then each time the one furthest from all that are chosen. They come back in rank order."""
    ranking = _distinct_instructions(search)
    chosen = ranking[:1]
    while len(chosen) < min(PROMPTS_SHOWN, len(ranking)):
        rest = (candidate for candidate in ranking if candidate not in chosen)
        chosen.append(max(rest, key=lambda one: min(search.pool.distance(one, other) for other in chosen)))
    return sorted(chosen, key=ranking.index)


def _fuse(
    search: Search, name: str, parents: list[Candidate], shown: list[Candidate], **values: str
) -> Draft:
    listed = "\n".join(f"<instruction>{parent.prompt.wording}</instruction>" for parent in shown)
    request = ask(name, _length_limit(search, parents), search.seed(name), instructions=listed, **values)
    return Draft(parents[0].prompt, tuple(parents), request)


def _length_limit(search: Search, parents: Sequence[Candidate]) -> int:
    """Room for an instruction half as long again as its longest parent, and a few sentences more."""
    lengths = [
        search.sizer.tokens(Prompt(text)) for text in (".", *(p.prompt.wording or "." for p in parents))
    ]
    return (max(lengths) - lengths[0]) * 3 // 2 + 64


def _ask_about_pairs(rows: list[Row], max_tokens: int, seed: int, width: int) -> Request:
    return ask("lamarckian", max_tokens, seed, pairs=clipped_pairs(rows, width))


def _ask_examiner(search: Search, prompt: Prompt, rows: list[Row], seed: int, width: int) -> Request:
    cells = search.evaluator.cells[search.probe(prompt)]

    def mistake(row: Row) -> str:
        lines = {"Input": row.text, "Its reply": cells[row].reply.text.strip(), "Right answer": row.answer}
        if feedback := cells[row].mark.feedback:
            lines["Feedback"] = feedback
        return "\n".join(f"{name}: {clip(text, width)}" for name, text in lines.items())

    mistakes = "\n\n".join(map(mistake, rows))
    return ask("examiner", ADVICE_TOKENS, seed, instruction=prompt.wording, mistakes=mistakes)


def _ask_improver(prompt: Prompt, max_tokens: int, seed: int, advice: str) -> Request:
    return ask("improver", max_tokens, seed, instruction=prompt.wording, advice=advice)
