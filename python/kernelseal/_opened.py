"""One version's case, from its first call to the end of its oracle."""

from __future__ import annotations

import hashlib
import math
from typing import Any, Callable

from . import _arrays, _cuda, _files, _honesty, _twins
from ._case import Case
from ._likeness import Glimpse
from ._timing import Arm
from ._trial import LARGEST, Trial, float_inputs

WAITS = (
    "{} waits for the GPU, or launches more than a held stream can take, so its case is timed by events with the"
    " launches inside, and not behind the gate"
)
NO_ARRAY = "{} has no array on the GPU, so the host timed it; if it launches kernels, give it gpu=True"


def description(leaf: Any) -> str:
    if _arrays.is_array(leaf):
        return _arrays.describe(leaf)
    if leaf is None or isinstance(leaf, (bool, int, float)):
        return repr(leaf)
    has_length = hasattr(leaf, "__len__") and getattr(leaf, "shape", None) != ()
    return f"{type(leaf).__name__}[{len(leaf)}]" if has_length else type(leaf).__name__


def fingerprint(result: Any) -> float | str | None:
    """Tells one result from another: the mean size of its first array, or else a digest of its plain values."""
    for array in _arrays.arrays(result):
        weights = _arrays.cast(array.reshape(-1)[:: _arrays.size(array) // _arrays.MOST_JUDGED | 1], "float32")
        mean = float((abs(weights) + weights / 2).mean()) if _arrays.size(array) else 0.0
        return mean if math.isfinite(mean) else None
    if isinstance(result, float):
        return result if math.isfinite(result) else None
    is_plain = isinstance(result, (int, str, bytes, list, tuple)) and " at 0x" not in repr(result)
    return hashlib.sha256(repr(result).encode()).hexdigest() if is_plain else None


class Opened:
    """The methods from `declared` on are the oracle's requests."""

    def __init__(self, row: _files.Row, case: Case, enter: Callable[[], None], folder: str) -> None:
        """`enter` is called before its code runs."""
        self.row, self.case, self.enter, self.folder = row, case, enter, folder
        self.arms: list[Arm] = []
        self.trial: Trial | None = None
        self.ties: _twins.Ties = {}
        self.own_values: list[tuple[Any, Any]] = []
        self.timed_results: list[list[Any]] = []
        self.tuned: dict[str, str] = {}
        # This is of its results, once two calls have given the same.
        self.glimpse: Glimpse | None = None
        # Whether it is a base that stays, and has been through an answer's checks.
        self.has_passed = False

    def first_calls(self, with_baseline: bool, is_checked: bool = True) -> None:
        """Calls it, and checks that it did its work."""
        case = self.case
        before = [_arrays.copy(array) for array in _honesty.inputs_of(case)]
        plain = _honesty.plain_inputs(case)
        arm = Arm(case, case.function)
        self.keep_for_oracle(arm)
        if is_checked:
            _honesty.require_unchanged(case, before)
            _honesty.require_as_given(plain)
            _honesty.require_finished(arm)
        arm.restore()
        self.arms = [arm] + ([Arm(case, case.baseline)] if case.baseline and with_baseline else [])
        for it in self.arms:
            it.restore()
            it.result = None

    def keep_for_oracle(self, arm: Arm) -> None:
        """The oracle judges the first call and the last."""
        if self.case.reference:
            self.timed_results[1:] = [_honesty.samples_of(arm.results())]

    def described(self) -> dict[str, Any]:
        arm = self.arms[0]
        can_repeat = not arm.on_gpu and not arm.written and not arm.refilled
        return {"has_reference": bool(self.case.reference), "arms": len(self.arms), "can_repeat": can_repeat}

    def arguments(self) -> str:
        return ", ".join(description(leaf) for it in self.case.args for leaf in _arrays.leaves(it))

    def facts(self) -> dict[str, Any]:
        """Describes a case whose last call was just timed."""
        arm, case, name = self.arms[0], self.case, self.row.name
        self.keep_for_oracle(arm)
        notes = [WAITS.format(whose) for whose, it in zip((name, f"the baseline of {name}"), self.arms) if it.waits]
        if not arm.on_gpu and case.gpu is None and not _arrays.arrays(case.args) and _cuda.is_started():
            notes.append(NO_ARRAY.format(name))
        return {
            "on_gpu": arm.on_gpu,
            "bytes": case.bytes and float(case.bytes),
            "flops": case.flops and float(case.flops),
            "arguments": self.arguments(),
            "fingerprint": fingerprint([case.args[at] for at in case.outputs] if case._gives_outputs else arm.result),
            "tuned": self.tuned,
            "notes": notes,
        }

    def declared(self) -> dict[str, Any]:
        """What the oracle must know of the timed case."""
        case, ranges = self.arms[0].case, self.row.bench.ranges
        self.arms[0].restore()
        # The oracle's values would hide which outputs start from a constant.
        self.inputs, self.own_args = float_inputs(case, self.ties), case.args
        is_fixed = case.atol is not None or case.rtol is not None
        return {
            "ranges": {name: [int(end) for end in ends] for name, ends in ranges.items()},
            "params": {name: int(it) for name, it in self.row.params.items() if name in ranges and isinstance(it, int)},
            "fixed": [min(float(it or 0), LARGEST) for it in (case.atol, case.rtol)] if is_fixed else None,
            "operands": case.operands,
            "is_contiguous": bool(case.contiguous),
            "inputs": self.inputs,
        }

    def tie(self) -> str | None:
        """Goes back to the timed values, and says which arguments can from now on be filled only together, if any."""
        timed, self.trial = self.arms[0], None
        timed.case.args = self.own_args
        for array, values in self.own_values:
            _arrays.assign(array, values)
        timed.remember()
        self.ties = _twins.find(timed.case)
        places = [place for place, _ in _arrays.placed(timed.case.args)]
        tied = ", ".join(map(str, sorted({places[at] for at in self.ties})))
        how = "kept their values" if None in self.ties.values() else "were filled alike"
        return f"arguments {tied} are forms of the same values, so they {how}" if tied else None

    def arrange(self, shape: dict[str, int], strided: bool, launch: bool) -> list[dict[str, Any]] | None:
        """Makes a case of the oracle, and describes its arrays of floats. There is none for a shape that is refused."""
        timed, self.trial = self.arms[0], None
        timed.restore()
        if not shape and not strided:
            self.trial = Trial(timed, timed.case, self.inputs, self.folder, strided=False, launch=launch)
            return self.inputs
        try:
            case = self.row.case(shape)
        except (AssertionError, ValueError):
            return None
        self.trial = Trial(timed, case, float_inputs(case, self.ties), self.folder, strided=strided, launch=launch)
        return self.trial.inputs

    def evaluate(self, is_filled: bool) -> dict[str, Any] | None:
        """The timed case's own values were called on already: first of all, and last while it was timed."""
        assert self.trial
        is_timed = self.trial.case is self.arms[0].case and not is_filled
        results = self.timed_results if is_timed else None
        if is_timed:
            self.timed_results = []
        given = _arrays.arrays(self.own_args)
        if is_filled and self.trial.launch and len(given) > 1 and not self.own_values:
            # Only `tie` needs these copies, so they do not take the GPU's memory.
            floats = [_arrays.without_repeats(it) for it in given if _arrays.is_float(it)]
            self.own_values = [(it, it.to("cpu", copy=True) if _arrays.is_torch(it) else it.copy()) for it in floats]
        return self.trial.evaluate(is_filled, results)

    def vary(self, **how: Any) -> bool:
        assert self.trial
        return self.trial.vary(**how)
