"""Spelling a case's outputs as text, exactly as `cpp/serve.h` spells the C++'s."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from scripts.versus import VersusError

_LONGEST_SPELLED_OUT = 128


def spell(value: object) -> Iterator[str]:
    """Yield one word for each number or string, and one fingerprint for each long array."""
    if isinstance(value, np.ndarray | np.generic):
        flat = np.ravel(value)
        yield from spell(flat.tolist() if flat.size <= _LONGEST_SPELLED_OUT else _fingerprint(flat))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from spell(item)
    elif isinstance(value, float):
        yield f"{value:.9g}"
    elif isinstance(value, int):
        yield str(int(value))
    elif isinstance(value, str):
        yield value
    else:
        raise TypeError(f"an answer cannot hold a {type(value).__name__}")


def require_same(ours: Sequence[str], theirs: Sequence[str]) -> None:
    for index, (our_word, their_word) in enumerate(itertools.zip_longest(ours, theirs)):
        if our_word != their_word:
            raise VersusError(
                f"the answers differ at item {index}: ours is {our_word}, the peer's {their_word}"
            )


def _fingerprint(flat: np.ndarray) -> int:
    # This is the ports' own sum, which a side that runs another revision cannot import.
    words = flat.view(np.uint32).astype(np.uint64)
    weights = np.arange(1, 2 * words.size, 2, dtype=np.uint64)
    return int(np.dot(words, weights).astype(np.int64))
