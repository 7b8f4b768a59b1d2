"""SEE's five operators. A proposer writes each draft's instruction, and the rest comes from its parent."""

from collections.abc import Iterator, Mapping
from functools import partial
from random import Random

from see_local.program import Prompt, Request, Row
from see_local.scoring.evaluator import Cell
from see_local.search.ledger import Candidate, Draft, Ledger
from see_local.search.mistakes import Mistakes
from see_local.search.pool import Pool
from see_local.search.proposing.metaprompt import ask, clip, clipped_pairs
from see_local.search.proposing.proposers import Proposers
from see_local.search.recipe import move
from see_local.search.sampling import Sampler

INITIAL_POOL = 15
PROMPTS_SHOWN = 4


@move("lamarckian")
def lamarckian(
    pool: Pool, sampler: Sampler, proposers: Proposers, only_from_scratch: bool = False
) -> Iterator[Draft]:
    """From some pairs, the instruction that produced them. This is APE's forward proposal."""
    for _ in range(0 if only_from_scratch and pool.best.prompt.wording else INITIAL_POOL):
        pairs, room, seed = sampler.pairs(), proposers.room([pool.best]), proposers.seed("lamarckian")
        if not pairs[0].answers:
            return
        request = partial(_ask_about_pairs, pairs, room, seed)
        yield Draft.rewritten([pool.best], proposers.fitted(request))


@move("feedback")
def feedback(pool: Pool, mistakes: Mistakes, proposers: Proposers, rng: Random) -> Iterator[Draft]:
    """For each member, an examiner explains its mistakes, and an improver acts on the advice."""
    for member in pool.members:
        if missed := mistakes.of(member):
            limits = proposers.limits
            shown = {row: missed[row] for row in rng.sample(list(missed), min(limits.mistakes, len(missed)))}
            examine = partial(_ask_examiner, member.prompt, shown, limits.advice, proposers.seed("examiner"))
            room, seed = proposers.room([member]), proposers.seed("improver")
            improve = partial(_ask_improver, member.prompt, room, seed)
            yield Draft.rewritten([member], proposers.fitted(examine), improve)


@move("eda")
def eda(pool: Pool, ledger: Ledger, proposers: Proposers, rng: Random, recent: int = 0) -> Iterator[Draft]:
    """From several dissimilar instructions in random order, one more."""
    if len(parents := _dissimilar(pool, _ranking(pool, ledger, recent))) > 1:
        yield _fuse(proposers, "eda", parents, rng.sample(parents, len(parents)), order="")


@move("eda+index")
def eda_index(pool: Pool, ledger: Ledger, proposers: Proposers, recent: int = 0) -> Iterator[Draft]:
    """EDA, with the instructions in rank order."""
    if len(parents := _dissimilar(pool, _ranking(pool, ledger, recent))) > 1:
        yield _fuse(proposers, "eda", parents, parents[::-1], order="They run from the worst to the best.")


@move("crossover")
def crossover(pool: Pool, ledger: Ledger, proposers: Proposers, recent: int = 0) -> Iterator[Draft]:
    """From the best two, a child that covers both."""
    if len(parents := _ranking(pool, ledger, recent)[:2]) > 1:
        yield _fuse(proposers, "crossover", parents, parents)


@move("crossover+distinct")
def crossover_distinct(pool: Pool, ledger: Ledger, proposers: Proposers, recent: int = 0) -> Iterator[Draft]:
    """Crossover of the best and the one whose performance vector is furthest from it."""
    if len(ranking := _ranking(pool, ledger, recent)) > 1:
        parents = [ranking[0], max(ranking[1:], key=partial(pool.distance, ranking[0]))]
        yield _fuse(proposers, "crossover", parents, parents)


@move("semantic")
def semantic(pool: Pool, proposers: Proposers) -> Iterator[Draft]:
    """For each member, its instruction in other words."""
    for member in pool.members:
        if member.prompt.wording:
            yield Draft.rewritten([member], rewording(proposers, member))


@move("semantic")
def semantic_of_best(pool: Pool, proposers: Proposers) -> Iterator[Draft]:
    """Enough rewordings of the best instruction to fill the first pool."""
    for _ in range(INITIAL_POOL - 1 if pool.best.prompt.wording else 0):
        yield Draft.rewritten([pool.best], rewording(proposers, pool.best))


def rewording(proposers: Proposers, member: Candidate) -> Request:
    room, seed = proposers.room([member]), proposers.seed("semantic")
    return ask("semantic", room, seed, instruction=member.prompt.wording)


def _ranking(pool: Pool, ledger: Ledger, recent: int) -> list[Candidate]:
    """The best candidate with each instruction, from the pool and then from the `recent` latest ones."""
    latest = list(ledger.candidates.values())[-recent:] if recent else []
    holders: dict[str, Candidate] = {}
    for candidate in (*pool.members, *sorted(latest, key=pool.margin, reverse=True)):
        holders.setdefault(candidate.prompt.wording, candidate)
    return [candidate for wording, candidate in holders.items() if wording][: PROMPTS_SHOWN + 1]


def _dissimilar(pool: Pool, ranking: list[Candidate]) -> list[Candidate]:
    """The best, then each time the one furthest from all that are chosen. They come back in rank order."""
    chosen = ranking[:1]
    while len(chosen) < min(PROMPTS_SHOWN, len(ranking)):
        rest = (candidate for candidate in ranking if candidate not in chosen)
        chosen.append(max(rest, key=lambda one: min(pool.distance(one, other) for other in chosen)))
    return sorted(chosen, key=ranking.index)


def _fuse(
    proposers: Proposers, name: str, parents: list[Candidate], shown: list[Candidate], **values: str
) -> Draft:
    listed = "\n".join(f"<instruction>{parent.prompt.wording}</instruction>" for parent in shown)
    request = ask(name, proposers.room(parents), proposers.seed(name), instructions=listed, **values)
    return Draft.rewritten(parents, request)


def _ask_about_pairs(rows: list[Row], max_tokens: int, seed: int, width: int) -> Request:
    return ask("lamarckian", max_tokens, seed, pairs=clipped_pairs(rows, width))


def _ask_examiner(
    prompt: Prompt, mistakes: Mapping[Row, Cell], max_tokens: int, seed: int, width: int
) -> Request:
    def shown(row: Row, cell: Cell) -> str:
        reply = cell.prediction.reply.text.strip()
        lines = {"Input": row.text, "Its reply": reply}
        lines |= {
            name: text
            for name, text in (("Right answer", row.answer), ("Feedback", cell.grade.feedback))
            if text
        }
        return "\n".join(f"{name}: {clip(text, width)}" for name, text in lines.items())

    listed = "\n\n".join(map(shown, mistakes, mistakes.values()))
    return ask("examiner", max_tokens, seed, instruction=prompt.wording, mistakes=listed)


def _ask_improver(prompt: Prompt, max_tokens: int, seed: int, advice: str) -> Request:
    return ask("improver", max_tokens, seed, instruction=prompt.wording, advice=advice)
