"""The test pass of a run: its price, its sample of rows, and the verdict that it saves early."""

from see_local.core.events import Emit, Note, TestPriced, VerdictSaved
from see_local.runs.folder import VERDICT, RunFolder
from see_local.runs.manifest import Manifest
from see_local.runs.records import verdict_record
from see_local.scoring.verdict import TestPass
from see_local.search.budget.testing import TestPrice, first_estimate, sampled
from see_local.search.outcome import with_usable_reference
from see_local.search.state import Search


def announce_price(search: Search, rows: int, manifest: Manifest, emit: Emit) -> None:
    seconds, limit = first_estimate(search, rows, _embedding(manifest)), manifest.search.max_test_time
    if limit and seconds > limit:
        seconds, rows = limit, round(rows * limit / seconds)
    emit(TestPriced(seconds, rows))


def run_test_pass(
    test: TestPass, search: Search, manifest: Manifest, folder: RunFolder, emit: Emit
) -> TestPass:
    price, total = TestPrice(search, test, _embedding(manifest)), len(test.test)
    rows = price.rows_within(limit) if (limit := manifest.search.max_test_time) else total
    emit(TestPriced(seconds := price.seconds(rows if rows < total else None), rows))
    if rows < total:
        test = sampled(test, rows, manifest.search.seed)
        emit(Note(f"For --max-test-time, {rows:,} of the {total:,} test rows are tested, drawn at random."))
    if limit and seconds > limit:
        emit(
            Note(
                f"Even {rows} test rows will take about {seconds:.0f} s, which is over --max-test-time.",
                warning=True,
            )
        )
    test.score_main(emit)
    folder.write(VERDICT, record := verdict_record(test))
    emit(VerdictSaved(record))
    test = with_usable_reference(test, search.setup, emit)
    test.score_extras(emit)
    return test


def _embedding(manifest: Manifest) -> float:
    return manifest.bank.seconds_a_row if manifest.bank else 0
