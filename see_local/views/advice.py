"""What a finished run tells its user to do, in words that the terminal and the report share."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from see_local.views.terminal import counted

NAMES = {
    "baseline": "Starting prompt",
    "reference": "Reference",
    "best": "Best prompt",
    "short": "Short prompt",
}
VERDICTS = {"improved": "Improved", "no_proven_gain": "No proven gain", "worse": "Worse"}
ACTIONS = {
    "best": "Ship the best prompt",
    "baseline": "Keep the starting prompt",
    "reference": "Ship the reference",
}


class Advice(NamedTuple):
    ship: bool
    action: str
    reason: str = ""


def advice(result: dict[str, Any]) -> Advice:
    if result.get("ship", True):
        is_reference = result["recommended"] == "reference"
        reason = "On the test rows, it was proven better than the search's winner." if is_reference else ""
        return Advice(True, ACTIONS[result["recommended"]], reason)
    name = NAMES[result["recommended"]].lower()
    own = result[result["recommended"]]
    constant = result["constant"]
    gain, rows = result["gain_over_constant"], counted(result["splits"]["test"], "test row")
    if gain["low"] > 0:
        reason = f"The {name} gave one answer to every test row."
    else:
        reason = (
            f"The {name} scored {own['test']:.2f}, which {rows} don't prove better than the "
            f"{constant['test']:.2f} for always giving the commonest answer."
        )
    remedies = ["a larger model", "a larger budget", "an instruction that explains the answers"]
    if gain["low"] <= 0 < gain["mean"]:
        remedies.append("more labelled rows")
    return Advice(False, "Don't ship this", f"{reason} Try {'; '.join(remedies[:-1])}; or {remedies[-1]}.")


def names(result: dict[str, Any]) -> dict[str, str]:
    """The prompts to show. The short one is left out if it is also the best or the baseline."""
    is_another = result["short"]["id"] in {result["best"]["id"], result["baseline"]["id"]}
    return {key: name for key, name in NAMES.items() if not (key == "short" and is_another)}


def compared(result: dict[str, Any]) -> list[str]:
    """The prompts whose scores for each label are shown."""
    return list(dict.fromkeys(["baseline", "best", result["recommended"]]))


def gain_text(gain: dict[str, Any]) -> str:
    mean, low, high = (f"{100 * gain[key]:+.1f}" for key in ("mean", "low", "high"))
    return f"{mean} points (95% interval {low} to {high})"


def over_reference(result: dict[str, Any]) -> str:
    """What to say when it is not proven that searching beat random examples."""
    is_settled = result["verdict_over_reference"] == "improved" or result["recommended"] == "reference"
    if is_settled or not result["reference"]["prompt"]["examples"]:
        return ""
    if result["gain_over_reference"]["mean"] > 0:
        return "The search's gain over the reference is not proven: random examples may do as well."
    return "The search scored no better than the reference, which `export --prompt reference` gives."


def warnings(result: dict[str, Any]) -> Iterator[str]:
    yield from result["findings"]
    yield from result["warnings"]
    if result["stop_reason"] in {"max_time", "max_tokens"} and not all(result["rounds"]):
        yield "The budget ran out before every phase had finished a round. Give `optimize` a larger one."
    if any(result[key]["failures"].get("truncated") for key in NAMES):
        limit = result["max_output_tokens"]
        yield f"A reply cut off at {limit} tokens scores 0. `optimize --max-output-tokens` allows more."
    for key, name in names(result).items():
        if too_long := result[key]["failures"].get("too_long"):
            yield f"{name}: {counted(too_long, 'test row')} did not fit the model's context, and scored 0."
