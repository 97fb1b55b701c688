from collections.abc import Sequence

import numpy as np

_Marks = tuple[np.ndarray, int, tuple[int, int, int], np.ndarray]

def sift(
    out: np.ndarray,
    count: int,
    betweens: Sequence[tuple[np.ndarray, int, int]],
    belows: Sequence[tuple[np.ndarray, np.ndarray, bool]],
    markeds: Sequence[_Marks],
) -> int: ...
def marked_share(marks: _Marks) -> float: ...
def mark(marks: _Marks) -> None: ...
def gather(out: np.ndarray, values: np.ndarray, rows: np.ndarray) -> None: ...
def chain_rows(
    heads: np.ndarray,
    links: np.ndarray,
    count: int,
    words: Sequence[np.ndarray],
    weights: Sequence[int],
    spread: tuple[int, int, int],
) -> tuple[int, bool]: ...
def hash_texts(out: np.ndarray, offsets: np.ndarray, data: np.ndarray) -> None: ...
def match_pieces(out: np.ndarray, offsets: np.ndarray, data: np.ndarray, pieces: Sequence[bytes]) -> None: ...
