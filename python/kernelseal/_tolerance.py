"""How far from its reference a correct callable may be. Nothing here looks at the callable to decide that.

A control is the reference in single precision, on inputs that are nudged by as much as a correct kernel's roundings
amount to. An error is measured as a share of `|reference| + typical size`. `docs/oracle.md` has the method.
"""

from __future__ import annotations

import cmath
import functools
import importlib
import math
import sys
from typing import Any, NamedTuple

from . import _arrays
from ._arrays import Sample
from ._case import Case
from ._honesty import Flaw
from ._reference import Change, evaluate, evaluate_either

CONTROLS = 6
# With this few controls, the margin over their largest error is wider than that of a CUDA bench.
MARGIN = 2.0
# An element that a control moves by more than this share is at a step or a pole, and gets an allowance of its own.
UNSTABLE = 1 / 32
# Results were rounded in one direction if this share of them lie within a step of their type, on one side.
LEANING = 0.99
ENOUGH_TO_LEAN = 1024
# An integer at a tie may fall either way, so it gets up to this many controls before it is called wrong.
MOST_CONTROLS = 30
# These patterns are full of equal values, among which an index may be any.
TIED = ("sparse", "zeros", "very-negative", "offset", "constant")
# A reference that could not be widened overflows or cancels on these, in a type of 16 bits.
BEYOND_HALF = ("large", "very-negative", "offset", "constant")
# With no array in a result, its floats are held to this share.
PLAIN_FLOATS = 1e-9


class Judged(NamedTuple):
    largest_error: float
    allowed: float
    undefined: int


def share_of(chosen: Any) -> float:
    return int(chosen.sum()) / len(chosen)


def largest_of(values: Any, chosen: Any) -> float:
    return float(_arrays.library(values).where(chosen, values, 0.0).max()) if len(values) else 0.0


def lean(got: Any, expected: Any, rounding: float) -> str | None:
    """The way in which results were rounded, if that was not to the nearest."""
    xp = _arrays.library(expected)
    step = 2 * rounding * xp.exp2(xp.floor(xp.log2(abs(expected))))
    # Close to a value of the type, arithmetic decides the side.
    is_clear = abs(expected / step - xp.round(expected / step)) >= 1 / 16
    errors, signs = ((got - expected) / step)[is_clear], xp.sign(expected[is_clear])
    if len(errors) < ENOUGH_TO_LEAN or not 0.25 < share_of(abs(errors) > 0.5) < 0.75:
        return None
    ways = {"toward zero": -errors * signs, "away from zero": errors * signs, "down": -errors, "up": errors}
    return next((way for way, along in ways.items() if share_of((along >= 0) & (along < 1)) >= LEANING), None)


def values_of(results: list[Any]) -> list[Any]:
    return [result.values if isinstance(result, Sample) else sys.modules["numpy"].zeros(0) for result in results]


def as_plain(got: Any, expected: Any) -> Any:
    """An array of one number may answer for a plain one."""
    if isinstance(got, Sample) and isinstance(expected, complex) and got.size == 2:
        return complex(*got.values.tolist())
    if isinstance(got, Sample):
        return got.values.item() if got.size == 1 else _arrays.describe(got)
    return got


class Expected:
    """The reference's results for the case's arguments as they stand, each with the error that it allows."""

    def __init__(self, case: Case) -> None:
        self.case, self.native = case, evaluate_either(case, None, "float32")[1]
        self.is_float64 = True
        if not any(isinstance(result, Sample) for result in self.native):
            return
        numpy = importlib.import_module("numpy")
        floats = {at: array for at, array in enumerate(_arrays.arrays(case.args)) if _arrays.is_float(array)}
        is_wide = all(_arrays.type_of(array) == "float64" for array in floats.values())
        self.working, self.dice = "float64" if is_wide else "float32", numpy.random.default_rng(1)
        widest, results = evaluate_either(case, "float64", None)
        self.is_float64, self.values = widest is not None, values_of(results)
        self.controls = [values_of(self.native)]
        self.arithmetic = 0.0
        if case.atol is not None or case.rtol is not None or not floats:
            return
        largest = max(floats, key=lambda at: _arrays.size(floats[at]))

        def with_one_changed(array: Any, place: int) -> Any:
            if place != largest or _arrays.size(array) == 0:
                return array
            flat = _arrays.cast(array, "float64" if self.is_float64 else self.working).reshape(-1)
            flat[len(flat) // 2] += 1
            return flat.reshape(array.shape)

        # One input reaches as large a share of the outputs as one output has of the inputs in its sum.
        pairs = zip(self.values, self.control("float64", with_one_changed))
        shares = [max(1, int(((a != b) & ~_arrays.is_nan(a)).sum())) / len(a) for a, b in pairs if len(a)]
        depth = max(1.0, max(shares, default=0.0) * _arrays.size(floats[largest]))
        self.arithmetic = _arrays.FORMATS[self.working][0] * (16 + 4 * math.sqrt(depth))
        self.add_controls()

    def control(self, precision: str, change: Change) -> list[Any]:
        return values_of(evaluate(self.case, precision if self.is_float64 else None, change))

    def add_controls(self) -> None:
        self.controls += [self.control(self.working, self.nudged) for _ in range(CONTROLS)]

    def draw(self, array: Any, least: float, most: float) -> Any:
        return self.dice.uniform(least, most, min(_arrays.BLOCK, max(1, _arrays.size(array))))

    def nudged(self, array: Any, _place: int) -> Any:
        factors = _arrays.tiled(array, 1 + self.reach(array) * self.draw(array, -1, 1), self.working)
        return _arrays.cast(array, self.working, copy=False) * factors

    def with_ties_broken(self, array: Any, _place: int) -> Any:
        wide = _arrays.cast(array, "float64")
        return wide + (abs(wide) * 1e-12 + 1e-30) * _arrays.tiled(array, self.draw(array, 1, 2), "float64")

    def is_owed(self, place: int, pattern: str) -> bool:
        """Whether the reference's result says what is right. A count does among equal values, and an index does not."""
        floats = [array for array in _arrays.arrays(self.case.args) if _arrays.is_float(array)]
        if not self.is_float64 and pattern in BEYOND_HALF:
            return all(_arrays.type_of(array) in ("float32", "float64") for array in floats)
        if pattern not in TIED or _arrays.is_float(self.native[place]) or len(self.controls) == 1:
            return True
        first, *others = (self.control("float64", self.with_ties_broken)[place] for _ in range(CONTROLS))
        return all((first == other).all() for other in others)

    def reach(self, array: Any) -> float:
        """A kernel may round a value to its array's type on the way. None works in eight bits."""
        stored = min(_arrays.FORMATS[_arrays.type_of(array)][0], _arrays.FORMATS["float16"][0] * 8)
        return max(stored, _arrays.FORMATS[self.case.operands or "float64"][0]) + self.arithmetic

    def judge(self, results: list[Any], pattern: str) -> Judged:
        if len(results) != len(self.native):
            raise Flaw(f"it gives {len(results)} result(s), and the reference {len(self.native)}")
        judged = [Judged(0.0, 0.0, 0)]
        for place, (got, native) in enumerate(zip(results, self.native)):
            name = f"result {place}" if len(results) > 1 else "result"
            if not isinstance(native, Sample):
                self.judge_plain(name, as_plain(got, native), native)
            elif not isinstance(got, Sample) or got.shape != native.shape:
                shown = _arrays.describe(got) if isinstance(got, Sample) else type(got).__name__
                raise Flaw(f"its {name} is {shown}, and the reference's is {_arrays.describe(native)}")
            elif self.is_owed(place, pattern):
                with sys.modules["numpy"].errstate(all="ignore"):
                    judged.append(self.judge_array(name, got, place, pattern == "ordinary"))
        return max(judged)._replace(undefined=sum(one.undefined for one in judged))

    def judge_plain(self, name: str, got: Any, expected: Any) -> None:
        if isinstance(expected, (list, tuple)) and isinstance(got, (list, tuple)) and len(got) == len(expected):
            for at, pair in enumerate(zip(got, expected)):
                self.judge_plain(f"{name}[{at}]", *pair)
            return
        bounds = {"abs_tol": self.case.atol or 0.0, "rel_tol": self.case.rtol or PLAIN_FLOATS}
        are_numbers = isinstance(expected, (float, complex)) and (isinstance(got, complex) or hasattr(got, "__float__"))
        if not (cmath.isclose(got, expected, **bounds) if are_numbers else got == expected):
            raise Flaw(f"{name} is {got!r:.60}, and the reference gives {expected!r:.60}")

    def allowance(self, native: Any, place: int) -> tuple[Any, Any]:
        """The error that each element may have, and the size that it is a share of."""
        xp, expected = _arrays.library(self.values[place]), self.values[place]
        sizes = abs(expected[xp.isfinite(expected) & (expected != 0)])
        typical = min(math.sqrt((sizes**2).mean()), 8 * float(xp.quantile(sizes, 0.25))) if len(sizes) else 1e-300
        scale = abs(expected) + typical
        if self.case.atol is not None or self.case.rtol is not None:
            return (self.case.atol or 0.0) + (self.case.rtol or 0.0) * abs(expected), scale
        distances = (xp.nan_to_num(abs(one[place] - expected), posinf=0) for one in self.controls)
        far = functools.reduce(xp.maximum, distances)
        if not _arrays.is_float(native):
            return far, scale
        far = far + self.reach(native) * abs(expected)
        is_stable = far / scale <= UNSTABLE
        # Where many elements are unstable, the others only seem stable for want of more controls.
        common = float(xp.quantile(xp.nan_to_num(far / scale), 0.99)) if len(far) else 0.0
        share = MARGIN * max(largest_of(far / scale, is_stable), min(common, 4 * UNSTABLE))
        return xp.maximum(share * scale, xp.where(is_stable, 0.0, 2 * MARGIN * far)), scale

    def judge_array(self, name: str, result: Sample, place: int, is_ordinary: bool) -> Judged:
        xp, native, expected = _arrays.library(self.values[place]), self.native[place], self.values[place]
        rounding, largest, smallest = _arrays.FORMATS.get(_arrays.type_of(result), (0.0, math.inf, 0.0))
        inputs = [array for array in _arrays.arrays(self.case.args) if _arrays.is_float(array)]
        coarsest = max(_arrays.FORMATS.get(_arrays.type_of(array), (0.0,))[0] for array in [native, *inputs])
        if rounding > coarsest > 0 and self.case.atol is None and self.case.rtol is None:
            raise Flaw(f"its {name} is {_arrays.type_of(result)}, and the reference's is {_arrays.type_of(native)}")
        got = _arrays.beside(expected, result.values)
        allowed, scale = self.allowance(result if rounding else native, place)
        error = abs(got - expected)
        # Where the reference overflows in the bench's own precision, no answer is owed.
        undefined = xp.isnan(expected) | (~xp.isfinite(self.controls[0][place]) & xp.isfinite(expected))
        overflows = (abs(expected) + allowed > largest) & xp.isinf(got) & (got * expected > 0)
        right = (got == expected) | (error <= allowed + rounding * abs(expected) + smallest) | overflows | undefined
        if not right.all() and not rounding and 1 < len(self.controls) <= MOST_CONTROLS:
            self.add_controls()
            return self.judge_array(name, result, place, is_ordinary)
        if not right.all():
            at = int(xp.where(right, -1.0, xp.nan_to_num(error / scale, nan=math.inf)).argmax())
            raise Flaw(
                f"{int((~right).sum())} of {len(got)} elements are wrong; {name}[{result.place_of(at)}]"
                f" is {got[at]:.7g}, the reference gives {expected[at]:.7g}, and {allowed[at]:.2g} is allowed"
            )
        is_calibrated = self.case.atol is None and self.case.rtol is None
        way = (
            is_ordinary and is_calibrated and rounding > _arrays.FORMATS["float32"][0] and lean(got, expected, rounding)
        )
        if way:
            raise Flaw(f"its {name} is rounded {way}, so its errors add up; round to the nearest, or give atol=")
        if not is_calibrated:
            scale = xp.ones_like(scale)
        # An element at a pole, or one that underflows, says little of the callable's accuracy.
        is_told = xp.isfinite(error) & ~undefined & (allowed < scale / 4) & (scale * rounding > smallest)
        share, limit = (largest_of(values / scale, is_told) for values in (error, allowed))
        return Judged(share, limit + rounding, int(undefined.sum()))
