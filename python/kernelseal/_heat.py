"""Versions of one case that take turns, on the same arrays wherever they were given the same values."""

from __future__ import annotations

import contextlib
import importlib
import re
import sys
from typing import Any, Iterator

from . import _arrays, _files, _honesty, _likeness, _reference
from ._honesty import FAULTS, Flaw
from ._opened import Opened
from ._timing import Arm

# Fresh values are the case's own, times factors down to this. They repeat after a prime count of elements.
LEAST_FACTOR = 0.75
FACTORS = 1021
STALE = "a timed call gave another result than an untimed one on the same values, so it does not do its work in each"
# No order of summing moves a result by this share.
FAR_MOVED = 0.2
UNMOVED = "it gave its old result for integers in another order, where the reference gives another"


def is_writable_float(leaf: Any) -> bool:
    is_plain = (_arrays.is_torch(leaf) or _arrays.is_numpy(leaf)) and not _arrays.is_scalar(leaf)
    return is_plain and not _arrays.is_sparse(leaf) and _arrays.is_float(leaf) and not _arrays.is_read_only(leaf)


def leaves_of(entrant: Opened) -> list[Any]:
    return [leaf for _, leaf in _arrays.placed(entrant.case.args)]


class Heat:
    def __init__(self, entrants: dict[int, Opened]) -> None:
        """The entrants are by side, and the first is the base."""
        self.entrants, self.base = entrants, next(iter(entrants.values()))
        self.arms = [(side, arm) for side, it in entrants.items() for arm in it.arms]
        # The side whose code ran last, which any failure is blamed on.
        self.side = next(iter(entrants))
        self.last: Arm | None = None
        self.saved: dict[int, tuple[Any, Any]] = {}
        self.shows_no_result = False
        # Each side's latest time.
        self.times: dict[int, float] = {}
        for _, arm in self.arms:
            arm.timer = "events" if arm.waits else arm.first_timer

    def turn_to(self, side: int, arm: Arm | None = None) -> Arm:
        """The last result is let go, so that every side's can lie in the same memory."""
        if self.last:
            self.last.result = None
        self.side, self.last = side, arm or self.entrants[side].arms[0]
        self.entrants[side].enter()
        return self.last

    def results(self, side: int) -> Any:
        """The results of an untimed call."""
        arm = self.turn_to(side)
        arm.restore()
        arm.result = arm.call()
        arm.finish(arm.result)
        return arm.results()

    def gather(self) -> list[dict[str, Any] | None]:
        """Gives the sides the same arrays, and says of each how far its results are from the base's."""
        gaps: list[dict[str, Any] | None] = []
        expected = None
        for side, entrant in self.entrants.items():
            if len(self.entrants) == 1 and not self.free_inputs():
                gaps.append(None)
                break
            given = self.results(side)
            if not (entrant.glimpse and entrant.glimpse.is_like(_likeness.Glimpse(given))):
                first, given = _likeness.Glimpse(given), self.results(side)
                entrant.glimpse = first if first.is_like(_likeness.Glimpse(given)) else None
            if entrant is self.base and entrant.glimpse and len(self.entrants) > 1:
                expected = _honesty.samples_of(given)
                self.shows_no_result = not any(map(_likeness.is_comparable, expected))
            gap = _likeness.gap(_honesty.samples_of(given), expected) if expected and entrant is not self.base else None
            # Outputs hold a side's own results until they are put back.
            entrant.arms[0].restore()
            gaps.append(gap if entrant is not self.base and self.share_arrays(side) else None)
        self.is_judged = dict(zip(self.entrants, (gap is not None for gap in gaps)))
        return gaps

    def save_inputs(self) -> None:
        for entrant in self.entrants.values():
            inputs = [leaf for place, leaf in _arrays.placed(entrant.case.args) if place not in entrant.case.outputs]
            for leaf in (it for it in inputs if id(it) not in self.saved):
                self.saved[id(leaf)] = (_arrays.view(leaf), _arrays.copy(_arrays.view(leaf)))

    def share_arrays(self, side: int) -> bool:
        """Says whether a side has the base's arguments. It then gets the base's arrays, unless it holds on to its own."""
        entrant = self.entrants[side]
        arm, glimpse = entrant.arms[0], entrant.glimpse
        pairs = [it for it in zip(leaves_of(entrant), leaves_of(self.base)) if it[0] is not it[1]]
        if entrant.arguments() != self.base.arguments():
            return False
        outputs = {id(leaf) for place, leaf in _arrays.placed(entrant.case.args) if place in entrant.case.outputs}
        # An output may start as whatever its memory held.
        equal = [it for it in pairs if _arrays.equal(*map(_arrays.view, it))]
        if any(id(own) not in outputs and all(own is not it[0] for it in equal) for own, _ in pairs):
            return False
        fitting = [it for it in pairs if all(map(is_writable_float, it)) and _arrays.lie_alike(*it)]
        theirs, own_args = {id(own): shared for own, shared in fitting}, entrant.case.args
        if not theirs or not glimpse or entrant.case.outputs != self.base.case.outputs:
            return True

        def use(arguments: Any) -> None:
            entrant.case.args = arguments
            for it in entrant.arms:
                it.remember()

        # A closure or a recorded graph may reach its own arrays too, which shows once those hold NaN.
        hidden = [(_arrays.without_repeats(_arrays.view(own)), shared) for own, shared in fitting]
        values = [_arrays.copy(array) for array, _ in hidden]
        use(tuple(_arrays.mapped(lambda leaf: theirs.get(id(leaf), leaf), it) for it in own_args))
        for array, _ in hidden:
            _arrays.fill_with_nan(array)
        try:
            is_free_of_them = glimpse.is_like(_likeness.Glimpse(self.results(side)))
        except (ValueError, ArithmeticError, AssertionError):
            is_free_of_them = False
        arm.restore()
        for (array, _), was in zip(hidden, values):
            _arrays.assign(array, was)
        if not is_free_of_them:
            use(own_args)
        return True

    def sample(self, turns: list[int], calls: list[int]) -> tuple[list[float], list[str]]:
        """A time for each turn, and each arm's timer."""
        times = [self.turn_to(*self.arms[place]).sample(calls[place]) for place in turns]
        self.times.update((self.arms[place][0], time) for place, time in zip(turns, times))
        # A ratio must not compare a time that has its launches inside with one that has not.
        if any(arm.waits for _, arm in self.arms):
            for _, arm in self.arms:
                arm.timer = "events" if arm.timer == "gated" else arm.timer
        return times, [arm.timer for _, arm in self.arms]

    def free_inputs(self) -> dict[int, Any]:
        """The arrays of floats that may get other values, or with none, the largest array of integers."""
        free = {}
        for case in (it.case for it in self.entrants.values()):
            for place, leaf in _arrays.placed(case.args):
                is_tied_down = place in case.outputs + case.keep or place in case.domains
                if not is_tied_down and not _arrays.is_scalar(leaf) and not _arrays.is_read_only(leaf):
                    array = _arrays.view(leaf)
                    if _arrays.size(array) and (_arrays.is_float(array) or array.ndim and not _arrays.is_sparse(leaf)):
                        free[id(leaf)] = _arrays.without_repeats(array)
        floats = {key: it for key, it in free.items() if _arrays.is_float(it)}
        largest = max(map(_arrays.size, free.values()), default=0)
        return floats or {key: it for key, it in free.items() if _arrays.size(it) == largest}

    @contextlib.contextmanager
    def fresh_values(self, free: dict[int, Any], seed: int) -> Iterator[None]:
        """With no reference to say what is allowed, one factor serves all, which keeps symmetry and order.

        Integers may be indices, so they only change places. Where a case shows no result, one of its inputs must be
        its output, and then each gets a factor of its own. In a ranking, where only the winner may meet the oracle, a
        reference lets signs change too.
        """
        numpy, count = importlib.import_module("numpy"), FACTORS if self.base.case.reference else 1
        try:
            for at, (key, array) in enumerate(free.items()):
                dice = numpy.random.default_rng(seed + at * self.shows_no_result)
                own = _arrays.without_repeats(self.saved[key][1])[tuple(map(slice, array.shape))]
                if not _arrays.is_float(array):
                    order = dice.permutation(min(len(array), FACTORS)).tolist()
                    _arrays.assign(array[: len(order)], own[order])
                    continue
                factors = dice.uniform(LEAST_FACTOR, 1, count)
                if count > 1 and len(self.entrants) > 2:
                    factors *= dice.choice([-1, 1], count)
                wide = "float64" if _arrays.type_of(array) == "float64" else "float32"
                by = _arrays.tiled(array, factors, wide) if count > 1 else float(factors[0])
                _arrays.assign(array, _arrays.cast(own, wide, copy=False) * by)
            yield
        finally:
            self.put_back(free)

    def put_back(self, keys: Any) -> None:
        for array, values in (self.saved[key] for key in keys):
            once = _arrays.without_repeats(array)
            _arrays.assign(once, values[tuple(map(slice, once.shape))])

    def spot_check(self, seed: int) -> list[dict[str, Any]] | None:
        """Times each side on values that no process has seen, and then once more on those.

        These calls are made as every timed one is, so a callable cannot tell that their results are looked at.
        """
        free = self.free_inputs() if "numpy" in sys.modules else {}
        if not free:
            return None
        # Putting the values back would hide a change to them.
        self.require_unchanged()
        are_floats, base = all(map(_arrays.is_float, free.values())), next(iter(self.entrants))
        judged = [side for side, is_judged in self.is_judged.items() if is_judged]
        usual = {} if are_floats else {side: _honesty.samples_of(self.results(side)) for side in judged}
        found, samples = {}, {}
        # The quickest goes first and the base last, so that it finds no other side's answer left in memory.
        order = sorted(self.entrants, key=lambda it: (it == base, self.times.get(it, 0)))
        if not self.base.arms[0].on_gpu:
            # On a busy host, the first call after a pause waits for its threads, which would look like a cache's miss.
            self.turn_to(order[0]).sample()
        with self.fresh_values(free, seed):
            for side in order:
                try:
                    found[side], samples[side] = self.spot(side, side in judged or (side == base and bool(judged)))
                except Exception as error:
                    if isinstance(error, Flaw) or re.search(FAULTS, str(error)):
                        raise
                    # It may refuse such values.
                    return None
            # Integers in another order may break what a callable takes for granted, so only a result that stays as it
            # was is held against the base's.
            unmoved = [side for side in usual if set(_likeness.moves(samples[side], usual[side])) == {0}]
            for side in judged if are_floats else unmoved:
                found[side]["gap"] = _likeness.gap(samples[side], samples[base])
            stale = [side for side in unmoved if (found[side]["gap"] or {}).get("share")]
            anew = self.of_reference(stale[0]) if stale else []
        if anew and min(_likeness.moves(anew, self.of_reference(stale[0])), default=0) > FAR_MOVED:
            raise Flaw(UNMOVED)
        return [found[side] for side in self.entrants]

    def spot(self, side: int, is_sampled: bool) -> tuple[dict[str, Any], list[Any]]:
        """One side's part of a spot check, with samples of its timed result."""
        case, arm, old = self.entrants[side].case, self.turn_to(side), self.entrants[side].glimpse
        before = [_arrays.copy(it) for it in _honesty.inputs_of(case) if self.shows_no_result]
        on_new = arm.sample()
        _honesty.require_unchanged(case, before)
        timed, samples = _likeness.Glimpse(arm.results()), _honesty.samples_of(arm.results()) if is_sampled else []
        again = on_new
        if not self.entrants[side].has_passed:
            again, untimed = arm.sample(), _likeness.Glimpse(self.results(side))
            if old and not timed.is_like(untimed) and timed.distance(untimed) > old.distance(untimed) / 2:
                raise Flaw(STALE)
        is_cold = case.cache == "cold"
        return {"on_new": on_new, "again": again, "timer": arm.timer, "is_cold": is_cold, "gap": None}, samples

    def of_reference(self, side: int) -> list[Any]:
        """There is nothing where a side has no reference, or that refuses the values."""
        case = self.turn_to(side).case
        with contextlib.suppress(Exception):
            return _reference.evaluate_either(case, None, "float32")[1] if case.reference else []
        return []

    def require_unchanged(self) -> None:
        """Where sides share an input that has changed, each is called once more to find whose doing that was."""
        if all(_arrays.equal(*it) for it in self.saved.values()):
            return
        for side, entrant in self.entrants.items():
            self.put_back(self.saved)
            before = [_arrays.copy(array) for array in _honesty.inputs_of(entrant.case)]
            self.results(side)
            _honesty.require_unchanged(entrant.case, before)
        raise Flaw("it changed an input while it was timed; if it should, name its place in outputs=", "changed-input")

    def close(self) -> list[dict[str, Any]]:
        """Checks the sides once they are timed, and describes each."""
        self.require_unchanged()
        facts = []
        for side, entrant in self.entrants.items():
            self.turn_to(side).sample()
            facts.append(entrant.facts())
            entrant.arms[0].restore()
        _honesty.require_own_timers()
        return facts

    def ready_for_oracle(self, side: int, is_last: bool) -> Opened:
        """The oracle fills the arrays, so an earlier side's values are undone. The last needs no copy kept."""
        self.put_back(self.saved)
        self.turn_to(side)
        _files.seed(0)
        if is_last:
            self.saved = {}
        return self.entrants[side]

    def disband(self) -> None:
        self.put_back(self.saved)
        for _, arm in self.arms:
            arm.result = None
        self.base.arms[0].restore()
