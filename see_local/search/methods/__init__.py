"""The methods, by name. A recipe takes the user's settings and returns the method to run."""

from collections.abc import Callable

from see_local.core.settings import SearchSettings
from see_local.core.task import Task
from see_local.program import InputError
from see_local.search.methods import adaptive, ape, extended, pipeline, see
from see_local.search.recipe import Method

RECIPES: dict[str, Callable[[SearchSettings], Method]] = {
    "see": lambda settings: extended.EXTENDED if settings.extensions else see.SEE,
    "ape": lambda settings: (ape.chain_of_thought if settings.ape.chain_of_thought else ape.ape)(settings),
}


def method_for(settings: SearchSettings) -> Method:
    method = _named(settings)
    if settings.reasoning == "on" and not (method.may_reason or method.chain_of_thought):
        raise InputError(
            "--reasoning on needs the default method. Leave out --method, --no-extensions and --adaptive."
        )
    if settings.reasoning == "off" and method.chain_of_thought:
        raise InputError("--chain-of-thought makes the model reason. Leave it out, or --reasoning off.")
    return method


def method_for_task(settings: SearchSettings, task: Task) -> Method:
    """A method that doesn't suit the task is refused."""
    method = method_for(settings)
    if task.steps:
        if method is not extended.EXTENDED or settings.reasoning == "on":
            raise InputError(
                "A pipeline has a method of its own. "
                "Leave out --method, --no-extensions, --adaptive and --reasoning on."
            )
        if all(step.frozen or step.instruction is None for step in task.steps):
            raise InputError(
                "Every prompt of this pipeline is frozen, so there is nothing to search. Free one."
            )
        return pipeline.PIPELINE
    if not task.has_answers and (settings.adaptive or settings.method == "ape"):
        raise InputError(
            "This method learns from answers, and the rows have none. Leave out --adaptive and --method."
        )
    if task.is_cross_validated and settings.adaptive:
        raise InputError(
            "--adaptive needs test rows. Leave it out, or give 20 labelled rows and no --cross-validate."
        )
    if task.has_own_tools and settings.adaptive:
        raise InputError("Rows with different tools can't be each other's examples. Leave out --adaptive.")
    return method


def _named(settings: SearchSettings) -> Method:
    if settings.method not in RECIPES:
        raise InputError(f"There is no method {settings.method!r}. Choose from {', '.join(RECIPES)}.")
    if not settings.adaptive:
        return RECIPES[settings.method](settings)
    if settings.method != "see" or not settings.extensions:
        raise InputError("--adaptive extends the default method. Leave out --method and --no-extensions.")
    return adaptive.ADAPTIVE
