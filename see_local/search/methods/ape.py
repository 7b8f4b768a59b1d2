"""APE (Zhou et al., 2022): propose instructions from pairs, filter them by score, and resample the best."""

from functools import partial

from see_local.core.settings import ApeSettings, SearchSettings
from see_local.core.task import Task
from see_local.program import Decoding, Program
from see_local.program.requests import Ability
from see_local.search.filters import NO_FILTER, Filter, Halving, Ucb
from see_local.search.proposing.templates import check_models
from see_local.search.recipe import Method, Step, as_written
from see_local.search.steps import induction
from see_local.search.steps.sizes import MeasureSpeed


def ape(settings: SearchSettings) -> Method:
    own = settings.ape
    needs: dict[Ability, str] = {"score": "--score logprob"} if own.score == "logprob" else {}
    # Each phase's weight in the budget. A phase that is switched off has none.
    resample, examples = 22 * (own.resample_rounds != 0), 25 * (settings.max_examples > 0)
    propose, confirm = 68, 10
    total = propose + resample + examples + confirm
    proposing = partial(induction.propose, resampling_share=resample / total)
    phases: dict[str, list[Step]] = {"Propose": [MeasureSpeed(until=propose / total), proposing]}
    if resample:
        phases["Resample"] = [partial(induction.resample, share=resample / (total - propose))]
    if examples:
        phases["Examples"] = [partial(induction.add_examples, share=examples / (examples + confirm))]
    return Method(
        phases | {"Finalists": [induction.confirm]},
        filter=_filter(own),
        by_likelihood=own.score == "logprob",
        program=_in_papers_layout,
        needs_answers=True,
        needs={"prefill": "--method ape", **needs},
        check_proposers=partial(check_models, own),
    )


def chain_of_thought(settings: SearchSettings) -> Method:
    """The paper's search for the words that open a chain of thought."""
    openers = induction.Openers()
    return Method(
        {"Reason": [openers.reason], "Openers": [openers.rank], "Finalists": [openers.confirm]},
        filter=_filter(settings.ape),
        chain_of_thought=True,
        needs_answers=True,
        needs={"prefill": "--method ape", "score": "--chain-of-thought"},
    )


def _in_papers_layout(task: Task, decoding: Decoding) -> Program:
    """APE compares instructions alone, so it gives all of them one layout."""
    program = as_written(task, decoding)
    return program.edited(program.last, prefill="Output:", layout="message")


def _filter(own: ApeSettings) -> Filter:
    if own.threshold is not None:
        return Halving(keep=100, threshold=own.threshold)
    return {"none": NO_FILTER, "ucb": Ucb()}.get(own.filter, Halving(own.keep))
