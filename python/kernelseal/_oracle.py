"""Holds a callable against its reference, on hard values, shapes and layouts."""

from __future__ import annotations

import random
import re
from time import monotonic
from typing import Any, Callable, Iterator, NamedTuple

from . import _arrays, _files, _reference, _values
from ._case import Case
from ._files import Refusal, Row
from ._honesty import FAULTS, Flaw, checked_call, samples_of
from ._timing import Arm
from ._tolerance import Expected, Judged
from ._values import OWN, PATTERNS

STRIDED = "strided"
SHAPES = 24
EDGES = [size + step for size in (2, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096) for step in (-1, 0, 1)]
# Past this long, a seed's other cases are left out, though never its first three. Shrinking gets as long.
LONGEST_S = 30
MOST_SHRINKS = 40


class Trial(NamedTuple):
    shape: dict[str, int]
    pattern: str
    seed: int
    strided: bool = False

    def __str__(self) -> str:
        shape = ",".join(f"{name}={size}" for name, size in self.shape.items())
        return f"{shape or OWN}:{self.pattern}:{self.seed}" + (f":{STRIDED}" if self.strided else "")

    @staticmethod
    def parse(text: str) -> Trial:
        try:
            sizes, pattern, seed, *layout = text.split(":")
            pairs = [size.split("=") for size in sizes.split(",") if size != OWN]
            if pattern not in (*PATTERNS, OWN) or layout not in ([], [STRIDED]):
                raise ValueError
            return Trial({name: int(size) for name, size in pairs}, pattern, int(seed), bool(layout))
        except ValueError:
            raise Refusal(f"{text} is not a case\none reads like cols=33:negative:7") from None


class Examination:
    def __init__(self, row: Row, timed: Arm, announce: Callable[[Trial], None]) -> None:
        """`announce` is told of each trial beforehand, since one may end the process."""
        self.row, self.timed, self.announce = row, timed, announce
        self.tried: list[Trial] = []
        self.judged = [Judged(0.0, 0.0, 0)]
        self.is_float64 = True
        timed.restore()
        self.fillable = _values.fillable(timed.case)

    def trials(self, seed: int) -> Iterator[Trial]:
        dice, ranges = random.Random(seed), self.row.bench.ranges
        patterns = _values.patterns_for(self.timed.case)
        yield from (Trial({}, pattern, seed) for pattern in patterns)
        for at in range(SHAPES if ranges else 0):
            shape = {}
            for name, (least, most) in ranges.items():
                edges = [size for size in EDGES if least <= size <= most]
                drawn = dice.choice([least, most, dice.randint(least, most), *dice.sample(edges, min(3, len(edges)))])
                shape[name] = (least, most)[at] if at < 2 else drawn
            is_strided = patterns != [OWN] and at % 6 == 5 and not self.timed.case.contiguous
            yield Trial(shape, patterns[0] if at % 2 else dice.choice(patterns), seed + at, is_strided)

    def case_for(self, trial: Trial) -> Case | None:
        """There is none for a shape that the bench refuses."""
        if not trial.shape and not trial.strided:
            self.timed.restore()
            _values.fill(self.timed.case, self.fillable, trial.pattern, trial.seed)
            self.timed.remember()
            return self.timed.case
        try:
            case = self.row.case(trial.shape)
        except (AssertionError, ValueError):
            return None
        _values.fill(case, _values.fillable(case), trial.pattern, trial.seed)
        return _values.with_gaps(case) if trial.strided else case

    def judge(self, arm: Arm, results: list[list[Any]], pattern: str) -> None:
        arm.result = None
        arm.restore()
        expected = Expected(arm.case)
        self.is_float64 &= expected.is_float64
        self.judged += [expected.judge(result, pattern) for result in results]

    def attempt(self, trial: Trial) -> Flaw | None:
        self.announce(trial)
        case = self.case_for(trial)
        if case is None:
            return None
        outputs = _arrays.arrays([case.args[place] for place in case.outputs])
        pristine, found = [_arrays.copy(array) for array in outputs], None
        try:
            arm = self.timed if case is self.timed.case else Arm(case, case.function)
            arm.waits = self.timed.waits
            _files.seed(0)
            # The callable goes first, so that no memory it is handed can hold the reference's answer.
            self.judge(arm, [samples_of(checked_call(arm))], trial.pattern)
        except Flaw as flaw:
            found = flaw
        except Exception as error:
            if re.search(FAULTS, str(error)) or "out of memory" in str(error):
                raise
            for array, values in zip(outputs, pristine):
                _arrays.assign(array, values)
            # A callable may refuse a layout, and values that its reference refuses too.
            if trial.strided or _reference.refuses(case):
                return None
            raise
        self.tried.append(trial)
        return found

    def shrunk(self, trial: Trial, flaw: Flaw) -> tuple[Trial, Flaw]:
        ranges, tries, began = self.row.bench.ranges, 0, monotonic()
        own = {name: self.row.params[name] for name in ranges if isinstance(self.row.params.get(name), int)}
        for name in ranges:
            while tries < MOST_SHRINKS:
                shape, least = {**own, **trial.shape}, ranges[name][0]
                size = shape.get(name, ranges[name][1] + 1)
                sizes = {least, size // 2, size // 2 + 1, *(edge for edge in EDGES if edge % 2 and 4 * edge > size)}
                for smaller in sorted(it for it in sizes if least <= it < size):
                    if monotonic() - began > LONGEST_S:
                        return trial, flaw
                    tries += 1
                    simpler = trial._replace(shape={**shape, name: smaller})
                    found = self.attempt(simpler)
                    if found:
                        trial, flaw = simpler, found
                        break
                else:
                    break
        return trial, flaw

    def run(self, timed_results: list[Any], seeds: list[int], only: Trial | None) -> dict[str, Any]:
        """`timed_results` are samples of what the first call and the last timed one gave."""
        start, failure = monotonic(), None
        trial, flaw = Trial({}, OWN, 0), None
        try:
            self.judge(self.timed, [] if only else timed_results, OWN)
            self.tried.append(trial)
        except Flaw as found:
            flaw = found
        for seed in seeds if not only else [only.seed]:
            began = monotonic()
            for at, drawn in enumerate([only] if only else self.trials(seed)):
                if flaw or (at >= 3 and monotonic() - began > LONGEST_S):
                    break
                trial, flaw = drawn, self.attempt(drawn)
        tried = list(self.tried)
        if flaw:
            small, flaw = (trial, flaw) if only else self.shrunk(trial, flaw)
            first = str(trial) if small != trial else None
            failure = {"kind": flaw.kind, "case": str(small), "shrunk_from": first, "detail": str(flaw)}
        worst, case = max(self.judged), self.timed.case
        is_fixed = case.atol is not None or case.rtol is not None
        fixed = f"{case.atol or 0} + {case.rtol or 0} × |reference|"
        return {
            "cases": len(tried),
            "shapes": list(dict.fromkeys(str(it).partition(":")[0] for it in tried)),
            "values": list(dict.fromkeys(it.pattern for it in tried)),
            "largest_error": worst.largest_error,
            "bound": fixed if is_fixed else f"{worst.allowed:.1e} × (|reference| + typical size), calibrated",
            "undefined": sum(one.undefined for one in self.judged),
            "seconds": round(monotonic() - start, 2),
            "failure": failure,
            "is_float64": self.is_float64,
        }
