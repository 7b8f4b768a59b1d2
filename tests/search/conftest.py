"""Searches with no command around them: no folder, no bank and no test pass."""

import pytest
from scripted import ScriptedEngine, learner, load, writer

from see_local.core.events import ignore
from see_local.core.settings import DataSettings, SearchSettings
from see_local.engines.middleware.journal import Journal, JournaledEngine
from see_local.job.testing import final_test
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading
from see_local.search.methods import method_for_task
from see_local.search.state import Search, searched_part


class ScriptedSearch(Search):
    """It also has its scripted `model`, and its `whole_task` with the test rows."""

    @property
    def candidates(self):
        return list(self.ledger.candidates.values())

    @property
    def moves(self):
        """Those that gave a candidate."""
        return {each.move for each in self.candidates[1:]}

    @property
    def winner(self):
        return self.best.prompts[self.last]

    def tested(self):
        test = final_test(self, Evaluator(self.model, self.grading.metric), self.whole_task)
        test.score_main(ignore)
        return test

    def test_score(self, which="best"):
        program, evaluator = getattr((test := self.tested()).programs, which), test.evaluator
        evaluator.run([program], test.test)
        return evaluator.score(program, test.test)

    def lead_with(self, **parts):
        """Makes the start, with these parts in its prompt, the pool's only member."""
        program = self.start.program.edited(self.last, **parts)
        if program not in self.ledger.candidates:
            self.enter([self.start.with_prompt(self.last, program.prompts[self.last])])
        self.pool.rows, self.pool.members = self.dev, []
        self.end_round([self.ledger.candidates[program]])
        return self

    def drafts(self, move):
        return list(move.drafts(self, self.last))


@pytest.fixture
def new_search(tickets):
    """A search that has not run. `options` are settings of the search or of the data."""

    def make(reply=learner, write=writer, *, model=None, task=tickets, **options):
        model = model or ScriptedEngine(reply, write)
        data = {name: options.pop(name) for name in DataSettings.model_fields.keys() & options}
        task, settings = load(task, **data), SearchSettings(**options)
        method, journaled = (
            method_for_task(settings, task),
            JournaledEngine(model, Journal(":memory:"), ignore),
        )
        grading = Grading.infer(task, model, settings.max_output_tokens, method.chain_of_thought)
        rows = searched_part(task)
        search = ScriptedSearch(method, settings, rows, grading, journaled, clock=lambda: model.now)
        search.model, search.whole_task = model, task
        return search

    return make


@pytest.fixture
def searched(new_search):
    """A search that has run to its end."""

    def run(*arguments, **options):
        search = new_search(*arguments, **options)
        search.stop_reason = search.run()
        return search

    return run
