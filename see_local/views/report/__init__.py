"""A finished run as one HTML page that loads nothing."""

import base64
import hashlib
from dataclasses import replace
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from see_local.program import Decoding, InputError, normalize
from see_local.program.prompts.tools import functions_in
from see_local.runs.folder import CANDIDATES, PREDICTIONS, RESULT, RunFolder
from see_local.scoring.metrics import metric_for
from see_local.search.ledger import family_of
from see_local.search.methods import method_for
from see_local.views import advice
from see_local.views.report import breakdown, charts
from see_local.views.report.breakdown import differences
from see_local.views.terminal import clock, counted, printable


def render(folder: RunFolder) -> str:
    if not folder.has(RESULT):
        saved = f" Its verdict is saved. {advice.verdict_text(tested)}" if (tested := folder.tested()) else ""
        raise InputError(f"This run is unfinished.{saved} Finish it with `see-local resume {folder.path}`.")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, finalize=_shown)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.globals |= {
        "advice": advice,
        "clock": clock,
        "counted": counted,
        "intervals": charts.intervals,
    }
    script = _source("filter.js")
    return environment.from_string(_source("page.html")).render(
        **_contents(folder),
        style=Markup(_source("style.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _contents(folder: RunFolder) -> dict[str, Any]:
    """Each file is read within `opened`, which names it if it is damaged."""
    result, task, manifest = folder.result(), folder.task(), folder.manifest()
    decoding = manifest.decoding or Decoding()
    labels = tuple(sorted(set(map(normalize, decoding.labels))))
    page: dict[str, Any] = {"result": result, "task": task}
    with folder.opened(PREDICTIONS) as predictions:
        test, confidences = [task.tested[place] for place in predictions["rows"]], predictions["confidences"]
        wrong = [cell["score"] < 1 for cell in predictions["best"]]
        page["coverage"] = charts.coverage(confidences, wrong) if confidences else None
        page["outcomes"] = outcomes = breakdown.outcomes(test, predictions)
        cells = {name: predictions[name] for name in advice.compared(result)}
        page["by_label"] = breakdown.by_label(test, cells, replace(decoding, labels=labels))
    with folder.opened(CANDIDATES) as search:
        page["lengths"] = charts.lengths(search["candidates"], result)
        page["lineage"] = _lineage(search["candidates"], result["best"]["id"])
        page["progress"] = charts.progress(search["history"], result["usage"]["search_seconds"])
    before, after = (_instructions(result[key], decoding) for key in ("baseline", "best"))
    return page | {
        "differences": list(differences(before, after)) if before != after else [],
        "by_logprob": method_for(manifest.search).by_likelihood,
        "confusion": breakdown.confusion(outcomes, labels) if labels else None,
        "fields": breakdown.field_scores(outcomes) if metric_for(result["metric"]).has_fields else None,
    }


def _instructions(tested: dict[str, Any], decoding: Decoding) -> str:
    """All the words that a search may change."""
    parts, tools = [], {tool: own["description"] for tool, own in functions_in(decoding.tools).items()}
    for name, prompt in advice.prompts_of(tested).items():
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
