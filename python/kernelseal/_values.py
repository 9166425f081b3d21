"""The hard values and layouts that the oracle gives a case."""

from __future__ import annotations

import copy
import importlib
import itertools
from typing import Any

from . import _arrays
from ._case import Case

# Each pattern's mean and deviation. `draw` reshapes the positive, the negative and the sparse one.
PATTERNS = {
    "ordinary": (0, 1),
    "wide": (0, 6),
    "large": (0, 200),
    "very-negative": (-200, 1),
    "offset": (1000, 1),
    "constant": (0.7, 0),
    "tiny": (0, 0.001),
    "positive": (0, 1),
    "negative": (0, 1),
    "sparse": (0, 1),
    "zeros": (0, 0),
}
# The pattern that keeps the values which the bench made.
OWN = "own"


def patterns_for(case: Case) -> list[str]:
    """Equal terms stall a sum that is kept in a narrow type. In a wide one they would fail a correct sum too."""
    types = {_arrays.type_of(array) for array in _arrays.arrays(case.args) if _arrays.is_float(array)}
    is_narrow = not types & {"float32", "float64"}
    return [pattern for pattern in PATTERNS if is_narrow or pattern != "constant"] if types else [OWN]


def fillable(case: Case) -> list[int]:
    """The places that get new values. An output that starts from a constant, as a sum does from zero, keeps it."""

    def varies(place: int) -> bool:
        return any(not _arrays.is_constant(array) for array in _arrays.arrays(case.args[place]))

    return [place for place in range(len(case.args)) if place not in case.outputs or varies(place)]


def draw(pattern: str, seeds: list[int], count: int, domain: tuple[float, float] | None) -> Any:
    numpy = importlib.import_module("numpy")
    dice = numpy.random.default_rng(seeds)
    block = dice.normal(*PATTERNS[pattern], count)
    if pattern in ("positive", "negative"):
        block = abs(block) * (1 if pattern == "positive" else -1)
    elif pattern == "sparse":
        block *= dice.random(count) < 0.05
    if domain:
        least, most = domain
        block = numpy.where(block < least, 2 * least - block, block)
        block = numpy.where(block > most, 2 * most - block, block).clip(least, most)
    return block


def fill(case: Case, places: list[int], pattern: str, seed: int) -> None:
    """Writes new values into the very arrays that the callable has seen, so a result cached by pointer is stale.

    An array that cannot be written, as JAX's, is replaced.
    """

    def filled(place: int) -> Any:
        counter = itertools.count()

        def one(leaf: Any) -> Any:
            array = _arrays.view(leaf) if _arrays.is_array(leaf) and not _arrays.is_scalar(leaf) else None
            if array is None or not _arrays.is_float(array) or not _arrays.size(array):
                return leaf
            is_fixed, name = _arrays.is_read_only(leaf), _arrays.type_of(array)
            array = array if is_fixed else _arrays.without_repeats(array)
            count, largest = min(_arrays.BLOCK, _arrays.size(array)), _arrays.FORMATS[name][1]
            block = draw(pattern, [seed, place, next(counter)], count, case.domains.get(place))
            values = _arrays.tiled(array, block.clip(-largest, largest), name)
            if is_fixed:
                return _arrays.like(leaf, values)
            _arrays.assign(array, values)
            return leaf

        return _arrays.mapped(one, case.args[place])

    if pattern != OWN:
        case.args = tuple(filled(place) if place in places else it for place, it in enumerate(case.args))


def with_gaps(case: Case) -> Case:
    def spread(leaf: Any) -> Any:
        array = _arrays.view(leaf) if _arrays.is_array(leaf) and not _arrays.is_lazy(leaf) else None
        can_spread = array is not None and _arrays.is_float(array) and array.ndim > 0
        if can_spread and _arrays.is_complex(leaf) and (_arrays.is_torch(leaf) or _arrays.is_numpy(leaf)):
            return _arrays.strided(leaf) if leaf.ndim else leaf
        return _arrays.like(leaf, _arrays.strided(array)) if can_spread else leaf

    other = copy.copy(case)
    other.args = tuple(it if at in case.outputs else _arrays.mapped(spread, it) for at, it in enumerate(case.args))
    return other
