"""What all arrays of encrypted things share."""

import math
from collections.abc import Iterator
from typing import Any, Self

from gpukit.errors import ArgumentError
from gpukit.runtime import DeviceArray
from gpukit.tfhe import checks, file
from gpukit.tfhe.checks import Keyed
from gpukit.tfhe.parameters import Parameters


class Batch(Keyed):
    """Encrypted elements in an array of any `shape`. The last axes of `words` are those of one element."""

    def __init__(self, parameters: Parameters, key_id: str, words: object, element: tuple[int, ...]) -> None:
        super().__init__(parameters, key_id)
        self.words, self._element = checks.words(words, "words", None, *element), element
        self.shape: tuple[int, ...] = self.words.shape[: -len(element)]
        if len(self.shape) > file.MAX_AXES:
            raise ArgumentError(f"a batch may have {file.MAX_AXES} axes, not {len(self.shape)}")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def on_device(self) -> bool:
        return isinstance(self.words, DeviceArray)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentError("a single ciphertext has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        raise NotImplementedError

    def _index_of_words(self, index: Any) -> tuple[Any, ...]:
        """Extend an index of the batch, so that it leaves each element whole."""
        return *(index if isinstance(index, tuple) else (index,)), *[slice(None)] * len(self._element)
