import math

import pytest

from see_local.program.labels import MOST_TOKENS, Fork, LabelTree


def probabilities(tree, chances):
    readings = [[math.log(chances[fork.prefix][token]) for token in fork.tokens] for fork in tree.forks]
    return [math.exp(each) for each in tree.logprobs(readings)]


def test_labels_that_differ_in_their_first_token_take_one_reading():
    tree = LabelTree([(1, 7, 8), (2, 7), (3,)])
    assert tree.forks == [Fork((), (1, 2, 3))]
    assert probabilities(tree, {(): {1: 0.1, 2: 0.1, 3: 0.2}}) == pytest.approx([0.25, 0.25, 0.5])


def test_shared_tokens_are_not_read():
    tree = LabelTree([(5, 1, 9, 2), (5, 1, 9, 3), (5, 4)])
    assert tree.forks == [Fork((5,), (1, 4)), Fork((5, 1, 9), (2, 3))]
    chances = {(5,): {1: 0.3, 4: 0.1}, (5, 1, 9): {2: 0.02, 3: 0.04}}
    assert probabilities(tree, chances) == pytest.approx([0.25, 0.5, 0.25])


def test_a_label_that_another_continues_gets_the_chance_of_not_continuing():
    assert probabilities(LabelTree([(1,), (1, 2)]), {(1,): {2: 0.3}}) == pytest.approx([0.7, 0.3])


def test_a_wide_fork_is_read_in_parts_and_normalized_whole():
    tree = LabelTree([(token,) for token in range(50)])
    assert [len(fork.tokens) for fork in tree.forks] == [MOST_TOKENS, MOST_TOKENS, 10]
    assert probabilities(tree, {(): dict.fromkeys(range(50), 0.001)}) == pytest.approx([0.02] * 50)
