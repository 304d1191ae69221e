"""Real vectors that need no download: sentences from the sources of Python and NumPy, and an embedding of them."""

import re
import sysconfig
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from nearish.memory import Array

SKIPPED = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings", "pydoc_data"}
PROSE = re.compile(r'"""(.*?)"""|((?:^[ \t]*# [^\n]*\n)+)', re.DOTALL | re.MULTILINE)  # a docstring or a comment
SENTENCE_END = re.compile(r"(?<=[.?!])\s+|\n\s*\n")
READABLE = re.compile(r"[A-Za-z][\w ,.;'()/-]{24,140}", re.ASCII)
WORD = re.compile(r"[a-z]{2,}")
ENDING = re.compile(r"(?<=...)(ing|ed|es|e|(?<!s)s)$")

VOCABULARY = 3000
TERMS = 16  # the most that count in one sentence
DIM = 192


def _sources(root: Path) -> Iterator[Path]:
    for path in sorted(root.iterdir()):
        if path.is_dir() and path.name not in SKIPPED:
            yield from _sources(path)
        elif path.suffix == ".py":
            yield path


def sentences() -> list[str]:
    """The sentences of docstrings and comments, without those that repeat another's words."""
    found: dict[tuple[str, ...], str] = {}
    for root in (Path(sysconfig.get_path("stdlib")), Path(np.__file__).parent):
        for path in _sources(root):
            for docstring, comment in PROSE.findall(path.read_text("utf-8", errors="ignore")):
                for piece in SENTENCE_END.split(docstring or comment.replace("#", " ")):
                    sentence = " ".join(piece.replace("`", "").split())
                    if READABLE.fullmatch(sentence) and "--" not in sentence and sentence.count(" ") >= 4:
                        found.setdefault(tuple(WORD.findall(sentence.lower())), sentence)
    return list(found.values())


class Embedding:
    """Latent semantic analysis (Deerwester et al., 1990): TF-IDF weights on their leading singular vectors."""

    def __init__(self, texts: Sequence[str]) -> None:
        words = Counter(word for text in texts for word in set(WORD.findall(text.lower())))
        stems = {word: ENDING.sub("", word) for word in words}
        counts: Counter[str] = Counter()
        for word, count in words.items():
            counts[stems[word]] += count
        common = counts.most_common(VOCABULARY)
        numbers = {stem: number for number, (stem, _) in enumerate(common, 1)}  # 0 pads, and weighs nothing
        self._terms = {word: numbers[stem] for word, stem in stems.items() if stem in numbers}
        self._rarity = np.log([1, *(1 + len(texts) / count for _, count in common)], dtype=np.float32) ** 2
        self._axes = self._leading_axes(*self._weighted(texts))

    def _weighted(self, texts: Sequence[str]) -> tuple[Array, Array]:
        terms = np.zeros((len(texts), TERMS), np.int64)
        for row, text in zip(terms, texts, strict=True):
            known = sorted({self._terms.get(word, 0) for word in WORD.findall(text.lower())})[-TERMS:]
            row[: len(known)] = known
        weights = self._rarity[terms]
        return terms, weights / np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-9)

    def _leading_axes(self, terms: Array, weights: Array) -> Array:
        """Subspace iteration on the terms' Gram matrix, which is small enough to hold densely."""
        size = len(self._rarity)
        pairs, products = terms[:, :, None] * size + terms[:, None], weights[:, :, None] * weights[:, None]
        gram = np.bincount(pairs.ravel(), products.ravel(), size * size).reshape(size, size).astype(np.float32)
        axes = np.random.default_rng(0).standard_normal((size, DIM), np.float32)
        for _ in range(2):
            axes = np.linalg.qr(gram @ axes)[0]
        axes[0] = 0
        return axes

    def __call__(self, texts: Sequence[str]) -> Array:
        """A vector for each text: zero for one with no known word."""
        terms, weights = self._weighted(texts)
        vectors = np.zeros((len(texts), self._axes.shape[1]), np.float32)
        for term, weight in zip(terms.T, weights.T, strict=True):
            used = np.flatnonzero(term)
            vectors[used] += self._axes[term[used]] * weight[used, None]
        return vectors
