"""Training product codes: a learned rotation (Ge et al., OPQ) and a k-means codebook for each subspace."""

import numpy as np

from nearish.codecs.space import byte_projection, padded, random_rotation
from nearish.jobs import Job
from nearish.kernels.planes import Projection
from nearish.kernels.products import Codebook, nearest_words
from nearish.kernels.scratch import scratch
from nearish.memory import Array, aligned

ROUNDS = 16
ROTATED_DIMS = 1024  # beyond this, learning the rotation takes too long and it stays random


def _codebook(words: Array) -> Codebook:
    """From codewords by subspace, entry and dimension."""
    subspaces, entries, span = words.shape
    return Codebook(
        words=aligned(words.transpose(0, 2, 1), np.float32),
        half_squares=aligned((words**2).sum(axis=2) / 2, np.float32),
        subspaces=subspaces,
        span=span,
        entries=entries,
    )


def _improve(words: Array, rotated: Array, job: Job) -> Array:
    """One round of k-means in every subspace, in place. Returns the vectors as their codewords."""
    (subspaces, entries, span), book = words.shape, _codebook(words)
    picks = np.empty((len(rotated), subspaces), np.uint8)
    job.run(lambda a, b: nearest_words(book, scratch(), rotated[a:b], b - a, picks[a:b]), len(rotated), least=256)
    cells, flat = (picks + entries * np.arange(subspaces)).ravel(), words.reshape(-1, span)
    sizes = np.bincount(cells, minlength=len(flat))
    for dimension, values in enumerate(rotated.reshape(-1, span).T):
        np.divide(np.bincount(cells, values, len(flat)), sizes, out=flat[:, dimension], where=sizes > 0)
    rebuilt: Array = flat[cells]
    return rebuilt.reshape(rotated.shape)


def _first_rotation(length: int, rng: np.random.Generator) -> Array:
    if length <= ROTATED_DIMS:
        return random_rotation(length, rng).astype(np.float32)
    rotation, order = np.zeros((length, length), np.float32), rng.permutation(length)
    for first in range(0, length, 256):  # a rotation within each run of dimensions, after a shuffle
        run = order[first : first + 256]
        rotation[run, first : first + 256] = random_rotation(len(run), rng)
    return rotation


def train_products(
    directions: Array, subspaces: int, bits: int, mixed: bool, rng: np.random.Generator, job: Job
) -> tuple[Codebook, Projection, float]:
    """A codebook for unit vectors, the rotation before it, and the deviation of a product with a codeword.

    Vectors that are `mixed` have been whitened and rotated already, and another rotation would only slow queries.
    """
    (count, dim), entries = directions.shape, 1 << bits
    span = -(-dim // subspaces)
    length = subspaces * span
    directions, rotation = padded(directions, count, length), None if mixed else _first_rotation(length, rng)
    rotated = directions if rotation is None else directions @ rotation
    words = rotated[rng.integers(count, size=entries)].reshape(entries, subspaces, span).transpose(1, 0, 2).copy()
    for done in range(ROUNDS):
        rebuilt = _improve(words, rotated, Job(job.threads))
        if not mixed and length <= ROTATED_DIMS and done % 2 and done < ROUNDS - 2:
            left, _, right = np.linalg.svd((directions.T @ rebuilt).astype(np.float64))
            rotation = (left @ right).astype(np.float32)
            rotated = directions @ rotation
        job.report("Training codes", done + 1, ROUNDS)
    across = (rebuilt**2).sum(axis=1) - (rebuilt * rotated).sum(axis=1) ** 2
    floor = 0.01 if count > 8 * entries else 0.1  # codewords fit few rows better than they will fit new ones
    noise = float(np.sqrt(max(across.mean(), floor**2) / dim))
    unused = np.zeros((-subspaces % 8 if bits == 4 else 0, entries, span), np.float32)  # codes fill whole words
    book = _codebook(np.concatenate([words, unused]))
    if rotation is None:
        return book, Projection(), noise
    return book, byte_projection(padded(rotation[:dim], dim, book.subspaces * span)), noise
