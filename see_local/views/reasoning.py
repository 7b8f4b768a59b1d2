"""What a run found out about reasoning, in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from see_local.views.terminal import counted

MODES = {"steps": "Reasoning in steps", "thinking": "The model's thinking mode"}


def reasoning_notes(result: Mapping[str, Any]) -> Iterator[str]:
    for trial in result["reasoning"]["trials"]:
        yield f"{MODES[trial['mode']]} {_outcome(trial)}"
    if result["best"]["prompt"]["reasoning"]:
        best, baseline = (result[name]["output_tokens"] for name in ("best", "baseline"))
        yield (
            f"The best prompt reasons before it answers. It writes {best:,.0f} tokens a row, "
            f"and the starting prompt {baseline:,.0f}."
        )


def _outcome(trial: Mapping[str, Any]) -> str:
    if trial["outcome"] == "too_expensive":
        return "was not tried, because it didn't fit the budget."
    if trial["outcome"] == "no_room_to_gain":
        return "was not tried, because too few dev rows were wrong to show a gain."
    return (
        f"{'was chosen' if trial['outcome'] == 'chosen' else 'showed no clear gain'}: "
        f"it fixed {trial['fixed']} and broke {trial['broken']} of {counted(trial['rows'], 'dev row')}, "
        f"and wrote {trial['output_tokens']:,.0f} tokens a row, not {trial['output_tokens_before']:,.0f}."
    )
