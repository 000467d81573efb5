"""The array type of the package's signatures, and the packing of arrays for compiled loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[np.floating[Any]]


def stack_broadcast(arrays: Sequence[ArrayLike], shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Broadcast each of `arrays` to `shape`, and flatten it into one row of a new matrix."""
    stacked = np.empty((len(arrays), *shape), dtype)
    for index, array in enumerate(arrays):
        stacked[index] = array
    return stacked.reshape(len(arrays), -1)
