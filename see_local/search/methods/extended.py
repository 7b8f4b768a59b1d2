"""The default method: SEE, with moves on examples, format and single lines, reasoning, racing and cycles."""

from see_local.search.methods import see
from see_local.search.moves import examples, guides, operators, rules
from see_local.search.moves.examples import shows_labels
from see_local.search.pool import Race
from see_local.search.recipe import Method, Moves, Step
from see_local.search.steps import rounds
from see_local.search.steps.costs import TryReasoning, shorten
from see_local.search.steps.rounds import Evolve, Round, has_cheap_examples, has_wording, last_round_was_empty

choose_dev_rows = rounds.ChooseDevRows(programs=16, example_sets=4)
size_pool = rounds.SizePool(5, programs_each=6, grows=True)
PROBE: list[Step] = [rounds.find_mistakes, size_pool]
INITIAL: Moves = [operators.semantic_of_best, operators.lamarckian]
TOOL_LINES = [guides.when_to_call, guides.describe]
LINES: Moves = [*TOOL_LINES, guides.sharpen, rules.add, rules.merge, guides.write, rules.revise, rules.think]
OWN_REPLIES = [examples.worked, examples.own_replies]
FEEDBACK = [*OWN_REPLIES, examples.add_missed, operators.feedback, examples.grow, examples.swap_missed]
FUSION: Moves = [rules.merge, examples.cross, see.FUSION[0], examples.sample, *see.FUSION[1:]]
SEMANTIC = [rules.drop, examples.reorder, operators.semantic, examples.prune]

EXTENDED = Method(
    phases={
        "Initialise": [
            rounds.MeasureSpeed(until=0.5, example_sets=1),
            choose_dev_rows,
            size_pool,
            # Examples and format come first, because without them every instruction may score 0.
            Round([examples.sample.given(vary_prefill=False)], until=0.2),
            Round([examples.grow, examples.reformat.given(unless_labels_are_shown=True)], until=0.375),
            Round([examples.reference]),
            Round([guides.when_to_call], when=lambda search: search.offers_tools),
            Round([examples.unlist], when=examples.lists_labels),
            Round(INITIAL, when=lambda search: not has_wording(search)),
            Round([guides.write.given(also_for_start=True)]),
            TryReasoning("steps", share=0.4),
            TryReasoning("thinking", share=0.3),
            Round(INITIAL, most=0.06, when=has_wording),
            Round(see.INITIAL, most=0.06, when=last_round_was_empty),
        ],
        "Feedback": [
            # Rebalancing has rounds of its own, because each correction builds on the last.
            Evolve([examples.rebalance], share=0.5, tolerance=2, before=[size_pool], when=shows_labels),
            # Examples already show much of what a line would say, so with them it gets less of the budget.
            Evolve(LINES, share=0.25, tolerance=2, before=PROBE, when=has_cheap_examples),
            Evolve(LINES, share=0.6, tolerance=2, before=PROBE, when=lambda s: not s.best.program.examples),
            Evolve(FEEDBACK, share=0.42, tolerance=1, before=PROBE),
        ],
        "Fusion": [Evolve(FUSION, share=0.52, tolerance=4, before=[size_pool])],
        "Semantic": [Evolve(SEMANTIC, share=1, tolerance=1, before=[size_pool]), shorten],
    },
    between_rounds=[rounds.show_missed_rows, rounds.widen_if_perfect],
    between_cycles=[rounds.stop_if_perfect, choose_dev_rows],
    filter=Race(),
    checks={"hides_a_label": examples.hides_a_label},
    edits_long_wording=True,
    recent_parents=50,  # Members may differ only in their examples.
    may_reason=True,
    tries_reference=True,
)
