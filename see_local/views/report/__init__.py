"""A finished run as one HTML page that loads nothing."""

import base64
import hashlib
from dataclasses import replace
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from see_local.program import Decoding, InputError, Prompt, normalize
from see_local.program.prompts.tools import functions_in
from see_local.runs.folder import CANDIDATES, PREDICTIONS, RESULT, RunFolder
from see_local.scoring.metrics import metric_for
from see_local.search.ledger import family_of
from see_local.search.methods import method_for
from see_local.views import advice
from see_local.views.reasoning import reasoning_notes
from see_local.views.report import breakdown, charts
from see_local.views.report.differences import differences
from see_local.views.terminal import clock, counted, printable

RIVALS = {"starting prompt": "gain", "reference": "gain_over_reference", "classifier": "gain_over_classifier"}


def render(folder: RunFolder) -> str:
    if not folder.has(RESULT):
        saved = f" Its verdict is saved. {advice.verdict_text(tested)}" if (tested := folder.tested()) else ""
        raise InputError(f"This run is unfinished.{saved} Finish it with `see-local resume {folder.path}`.")
    result, task = folder.result(), folder.task()
    decoding = folder.manifest().decoding or Decoding()
    labels = sorted(set(map(normalize, decoding.labels)))
    with folder.opened(PREDICTIONS) as predictions:
        test = [task.tested[place] for place in predictions["rows"]]
        wrong = [cell["score"] < 1 for cell in predictions["best"]]
        coverage = charts.coverage(predictions["confidences"], wrong) if predictions["confidences"] else None
        outcomes = breakdown.outcomes(test, predictions)
        by_label = breakdown.by_label(
            test, predictions, advice.compared(result), replace(decoding, labels=tuple(labels))
        )
    with folder.opened(CANDIDATES) as search:
        lengths = charts.lengths(search["candidates"], result)
        lineage = _lineage(search["candidates"], result["best"]["id"])
        progress = charts.progress(search["history"], result["usage"]["search_seconds"])
    gains = {name: result[key] for name, key in RIVALS.items() if result[key]}
    if "reference" not in advice.names(result):
        del gains["reference"]
    prompts = {key: advice.prompts_of(result[key]) for key in ("baseline", "best")}
    before, after = (_instructions(steps, decoding) for steps in prompts.values())
    script = _source("filter.js")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, finalize=_shown)
    environment.trim_blocks = environment.lstrip_blocks = True
    return environment.from_string(_source("page.html")).render(
        result=result,
        names=advice.names(result),
        over_reference=advice.over_reference(result),
        lengths=lengths,
        verdict=advice.headline(result),
        tested_rows=advice.tested_rows(len(test), result),
        remarks=list(advice.remarks(result)),
        advice=advice.advice(result),
        by_label=by_label if by_label["best"] else None,
        warnings=list(advice.warnings(result)),
        prompts=prompts,
        differences=list(differences(before, after)) if before != after else [],
        dev=task.dev,
        reasoning=list(reasoning_notes(result)),
        gains=gains,
        intervals=charts.intervals(list(gains.values())),
        coverage=coverage,
        adaptation=advice.adaptation(result),
        example_count=advice.example_count,
        compared_by=advice.compared_by,
        progress=progress,
        by_logprob=method_for(folder.manifest().search).by_likelihood,
        lineage=lineage,
        confusion=breakdown.confusion(outcomes, labels) if labels else None,
        fields=breakdown.field_scores(outcomes) if metric_for(result["metric"]).has_fields else None,
        outcomes=outcomes,
        has_answers=task.has_answers,
        style=Markup(_source("style.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        gain_text=advice.gain_text,
        clock=clock,
        counted=counted,
    )


def _instructions(steps: dict[str, Prompt | None], decoding: Decoding) -> str:
    """All the words that a search may change."""
    parts = []
    for name, prompt in steps.items():
        tools = {tool: own["description"] for tool, own in functions_in(decoding.tools).items()}
        if prompt:
            lines = map(": ".join, (tools | dict(prompt.descriptions)).items())
            parts.append("\n".join(filter(None, [name and f"[{name}]", prompt.instruction, *lines])))
    return "\n\n".join(parts)


def _lineage(candidates: list[dict[str, Any]], winner: int) -> list[dict[str, Any]]:
    """The winner and all its ancestors, oldest first, each with its instruction only if that is new."""
    family = family_of(winner, {candidate["id"]: candidate["parents"] for candidate in candidates})
    line = [candidate for candidate in candidates if candidate["id"] in family]
    texts = {candidate["id"]: candidate["prompt"]["instruction"] for candidate in line}
    return [each | {"inherited": texts[each["id"]] in map(texts.get, each["parents"][:1])} for each in line]


def _shown(value: Any) -> Any:
    """Escape control characters, such as those that reverse the direction of text."""
    return printable(value) if type(value) is str else value


def _source(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
