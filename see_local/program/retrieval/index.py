"""How similar a text is to each text in a bank: by an embedder's vectors, or by TF-IDF of parts of words."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Vectors = Any  # A unit vector in each line. The matrix is dense from an embedder, and sparse from words.
Embed = Callable[[Sequence[str]], Floats]

MOST_CHARACTERS = 4000  # Of one text, that are read as words.


class Index:
    """With no `embeddings` of the texts, it compares words."""

    def __init__(self, texts: Sequence[str], embeddings: Floats | None, embed: Embed | None) -> None:
        self.texts, self.embeddings, self._embed = texts, embeddings, embed

    @property
    def vectors(self) -> Vectors:
        return self._words[1] if self.embeddings is None else self.embeddings

    def encode(self, texts: Sequence[str]) -> Vectors:
        if self.embeddings is None:
            return self._words[0].transform(texts)
        assert self._embed, "a bank that was opened without its embedder can't look up new rows"
        return self._embed(texts)

    def similarities(self, vectors: Vectors) -> Floats:
        """A line for each vector, and a column for each of the bank's texts."""
        return dense(vectors @ self._columns)

    @cached_property
    def _columns(self) -> Vectors:
        return self.vectors.T.tocsr() if self.embeddings is None else self.embeddings.T

    @cached_property
    def _words(self) -> tuple[Any, Vectors]:
        """Runs of characters work in any script, and match other forms and misspellings of a word."""
        from sklearn.feature_extraction.text import TfidfVectorizer

        words = TfidfVectorizer(
            preprocessor=lambda text: text[:MOST_CHARACTERS].casefold().strip() or "-",
            analyzer="char_wb",
            ngram_range=(2, 5),
            sublinear_tf=True,
            dtype=np.float32,
        )
        return words, words.fit_transform(self.texts)


def dense(matrix: Vectors) -> Floats:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())
