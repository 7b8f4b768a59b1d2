"""Chooses the rows that are most worth labelling next."""

import numpy as np

from see_local.program.retrieval.index import Floats, Vectors, dense


def most_useful(labelled: Vectors, unlabelled: Vectors, doubts: Floats, count: int) -> list[int]:
    """Each time, the row that is near the most rows which are doubtful and far from any labelled one.

    An odd row is doubtful too, but its label would tell little about the others.
    """
    similarities = dense(unlabelled @ unlabelled.T)
    covered = dense(unlabelled @ labelled.T).max(axis=1)
    chosen: list[int] = []
    for _ in range(min(count, len(doubts))):
        gains = np.maximum(similarities - covered, 0) @ doubts
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, similarities[chosen[-1]])
    return chosen
