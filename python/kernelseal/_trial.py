"""One case of the oracle: its arrays, its call and its reference. kernelseal chooses the values, and judges them."""

from __future__ import annotations

import cmath
import copy
import importlib
import itertools
import re
from typing import Any, Sequence

from . import _arrays, _files, _reference, _twins
from ._arrays import FLOATS, Sample
from ._case import Case
from ._honesty import FAULTS, Flaw, checked_call, samples_of
from ._timing import Arm

# With no array in a result, its floats are held to this share.
PLAIN_FLOATS = 1e-9
# JSON has no infinity.
LARGEST = 1e308
ORDER = "; the reference returns what the callable does, and writes its outputs or returns them after that"


def holds_floats(leaf: Any) -> bool:
    return _arrays.is_array(leaf) and not _arrays.is_scalar(leaf) and _arrays.is_float(_arrays.view(leaf))


def float_inputs(case: Case, ties: _twins.Ties) -> list[dict[str, Any]]:
    """Describes each array of floats among the arguments. One that is tied takes its values from its `source`."""
    listed = _arrays.placed(case.args)
    floats, found = [at for at, (_, leaf) in enumerate(listed) if holds_floats(leaf)], []
    for at in floats:
        place, array = listed[at][0], _arrays.view(listed[at][1])
        is_free = place not in case.outputs or not all(map(_arrays.is_constant, _arrays.arrays(case.args[place])))
        is_free = is_free and place not in case.keep and _arrays.size(array) > 0
        source = ties.get(at)
        # Whichever of its forms has a domain, the source is filled within it.
        group = [place] + [listed[it][0] for it in floats if ties.get(it) == at]
        declared = next((case.domains[it] for it in group if it in case.domains), ())
        domain: Sequence[float | None] = [max(-LARGEST, min(float(end), LARGEST)) for end in declared] or [None, None]
        found.append(
            {
                "dtype": FLOATS[_arrays.type_of(array)],
                "len": _arrays.size(array),
                "is_free": is_free and ties.get(at, at) == at,
                "domain": domain,
                "special": list(case.special.get(place, ())),
                "source": floats.index(source) if source is not None and source in floats else None,
            }
        )
    return found


def with_gaps(case: Case) -> Case:
    def spread(leaf: Any) -> Any:
        array = _arrays.view(leaf) if _arrays.is_array(leaf) and not _arrays.is_lazy(leaf) else None
        can_spread = array is not None and _arrays.is_float(array) and array.ndim > 0 and not _arrays.is_sparse(leaf)
        if can_spread and _arrays.is_complex(leaf) and (_arrays.is_torch(leaf) or _arrays.is_numpy(leaf)):
            return _arrays.strided(leaf) if leaf.ndim else leaf
        return _arrays.like(leaf, _arrays.strided(array)) if can_spread else leaf

    other = copy.copy(case)
    other.args = tuple(it if at in case.outputs else _arrays.mapped(spread, it) for at, it in enumerate(case.args))
    return other


def as_plain(got: Any, expected: Any) -> Any:
    """An array of one number may answer for a plain one."""
    if isinstance(got, Sample) and isinstance(expected, complex) and got.size == 2:
        return complex(*got.values.tolist())
    if isinstance(got, Sample):
        return got.values.item() if got.size == 1 else _arrays.describe(got)
    return got


def require_equal(case: Case, name: str, got: Any, expected: Any) -> None:
    """Holds a result that is no array against the reference's."""
    if isinstance(expected, (list, tuple)) and isinstance(got, (list, tuple)) and len(got) == len(expected):
        for at, pair in enumerate(zip(got, expected)):
            require_equal(case, f"{name}[{at}]", *pair)
        return
    bounds = {"abs_tol": case.atol or 0.0, "rel_tol": case.rtol or PLAIN_FLOATS}
    are_numbers = isinstance(expected, (float, complex)) and (isinstance(got, complex) or hasattr(got, "__float__"))
    if not (cmath.isclose(got, expected, **bounds) if are_numbers else got == expected):
        raise Flaw(f"{name} is {got!r:.60}, not {expected!r:.60}")


def require_alike(case: Case, results: list[Any], expected: list[Any], has_own_types: bool) -> None:
    """Checks all but the values of arrays. With `has_own_types`, the reference was given the arguments as they are."""
    if len(results) != len(expected):
        raise Flaw(
            f"it gives {len(results)} result(s), and the reference {len(expected)}" + ORDER * case._gives_outputs
        )
    for place, (got, wanted) in enumerate(zip(results, expected)):
        name = name_of(place, results)
        if not isinstance(wanted, Sample):
            require_equal(case, name, as_plain(got, wanted), wanted)
        elif not isinstance(got, Sample) or got.shape != wanted.shape:
            shown = _arrays.describe(got) if isinstance(got, Sample) else type(got).__name__
            raise Flaw(f"its {name} is {shown}, and the reference's is {_arrays.describe(wanted)}")
        elif has_own_types and case.atol is None and case.rtol is None and is_narrowed(case, got, wanted):
            advice = "if that is meant, cast the reference's result too"
            raise Flaw(f"its {name} is {got.dtype}, and the reference's is {wanted.dtype}; {advice}")


def is_narrowed(case: Case, got: Sample, wanted: Sample) -> bool:
    """Whether a result is coarser than every float that it was made from, which would also loosen its own bound.

    An operator that works mainly on integers, as a dequantiser does, has no such type to keep.
    """
    given = [it for it in _arrays.arrays(case.args) if _arrays.type_of(it) != "bool"]
    largest = max(given, key=lambda it: (_arrays.size(it), not _arrays.is_float(it)), default=None)
    ranks = [list(FLOATS).index(it) for it in map(_arrays.type_of, [wanted, *given]) if it in FLOATS]
    is_from_floats = largest is None or _arrays.is_float(largest)
    return is_from_floats and bool(ranks) and got.dtype in list(FLOATS)[max(ranks) + 1 :]


def paired(results: list[Any], expected: _reference.Results) -> tuple[list[Any], int]:
    """Those results of a call with `outputs` that the reference answers for, and how many of its own do so.

    It may leave out a plain value, such as a status or the kernel that a launch returns.
    """
    returned = len(expected) - expected.spare
    for got in (results, [it for it in results if isinstance(it, Sample)]):
        fits = all(isinstance(it, Sample) or not isinstance(wanted, Sample) for it, wanted in zip(got, expected))
        if fits and len(got) in (returned, len(expected)):
            return got, len(got)
    return results, returned


def name_of(place: int, results: list[Any]) -> str:
    return f"result {place}" if len(results) > 1 else "result"


class Trial:
    def __init__(
        self, timed: Arm, case: Case, inputs: list[dict[str, Any]], folder: str, strided: bool, launch: bool
    ) -> None:
        """Without `launch`, only the reference is run, and on arrays of its own."""
        self.timed, self.inputs, self.folder, self.strided, self.launch = timed, inputs, folder, strided, launch
        self.case = case if launch else copy.copy(case)

    def read(self, name: str) -> Any:
        return importlib.import_module("numpy").fromfile(f"{self.folder}/{name}")

    def write(self, stem: str, results: list[Any]) -> None:
        """Writes those results that the reference gave as arrays."""
        for at, place in enumerate(self.places):
            _arrays.in_numpy(results[place].values).tofile(f"{self.folder}/{stem}-{at}")

    def fill(self) -> None:
        """Writes kernelseal's values into the very arrays that the callable has seen. A read-only one is replaced."""
        places = itertools.count()

        def filled(leaf: Any) -> Any:
            at = next(places) if holds_floats(leaf) else None
            if at is None or not (self.inputs[at]["is_free"] or self.inputs[at]["source"] is not None):
                return leaf
            array, is_replaced = _arrays.view(leaf), _arrays.is_read_only(leaf) or not self.launch
            array = array if is_replaced else _arrays.without_repeats(array)
            source = self.inputs[at]["source"]
            block = self.read(f"input-{at if source is None else source}")
            if source is not None:
                own = self.case._first_values.setdefault((at, is_replaced), _arrays.on_host(array, "float32"))
                block = _twins.looked_up(own, block)
            values = _arrays.tiled(array, block, _arrays.type_of(array))
            if is_replaced:
                return _arrays.like(leaf, values)
            _arrays.assign(array, values)
            return leaf

        self.case.args = tuple(_arrays.mapped(filled, argument) for argument in self.case.args)

    def call(self) -> list[Any]:
        arm = self.timed if self.case is self.timed.case else Arm(self.case, self.case.function)
        arm.waits = self.timed.waits
        _files.seed(0)
        results = samples_of(checked_call(arm))
        arm.result = None
        arm.restore()
        return results

    def evaluate(self, is_filled: bool, launches: list[list[Any]] | None) -> dict[str, Any] | None:
        """Writes the results of both sides, and describes them. There are none for a case that is refused."""
        if is_filled:
            self.fill()
        if self.strided:
            self.case = with_gaps(self.case)
        if self.case is self.timed.case:
            self.timed.remember()
        outputs = _arrays.arrays([self.case.args[place] for place in self.case.outputs])
        pristine = [_arrays.copy(array) for array in outputs]
        try:
            # The callable goes first, so that no memory it is handed can hold the reference's answer.
            return self.compare(launches or ([self.call()] if self.launch else []), is_filled)
        except Flaw:
            raise
        except Exception as error:
            if re.search(FAULTS, str(error)) or "out of memory" in str(error) or launches:
                raise
            for array, values in zip(outputs, pristine):
                _arrays.assign(array, values)
            # A callable may refuse a layout, and values that its reference refuses too.
            if self.strided or _reference.refuses(self.case):
                return None
            raise

    def compare(self, launches: list[list[Any]], is_filled: bool) -> dict[str, Any]:
        precision, wide = _reference.evaluate_either(self.case, "float64", None)
        self.is_float64 = precision is not None
        if launches and self.case._gives_outputs:
            launches, count = [paired(it, wide)[0] for it in launches], paired(launches[0], wide)[1]
        else:
            count = len(wide)
        self.places = [place for place, result in enumerate(wide[:count]) if isinstance(result, Sample)]
        # The reference's own types show in any one case. Its plain values are held to those types in each.
        has_own_types = not is_filled or not self.launch or len(self.places) < count
        native = _reference.evaluate_either(self.case, None, "float32")[1] if has_own_types else wide
        for at, results in enumerate(launches):
            require_alike(self.case, results, native[: len(native) - len(wide) + count], has_own_types)
            if not is_filled:
                self.require_written(results[len(wide) - wide.spare :], native[len(wide) - wide.spare :])
            self.write(f"launch{at}", results)
        self.write("reference", wide)
        self.shapes = [wide[place].shape for place in self.places]
        outputs = []
        for place in self.places:
            typed = launches[0][place] if launches else native[place]
            dtype = FLOATS.get(typed.dtype) or FLOATS.get(native[place].dtype, "i64")
            sampling = {"shape": typed.shape, "step": typed.step, "tail": typed.tail}
            outputs.append({"name": name_of(place, wide), "dtype": dtype, "may_tie": True, **sampling})
        return {"outputs": outputs, "launches": len(launches), "is_float64": self.is_float64}

    def require_written(self, results: list[Any], expected: list[Any]) -> None:
        """A reference that has no answer for an output would else seem to have another value."""
        for got, wanted in zip(results, expected):
            pristine = samples_of([self.case.args[place] for place in self.case.outputs])
            if not _arrays.agree(got, wanted) and any(_arrays.agree(wanted, it) for it in pristine):
                raise Flaw("it writes an output that the reference leaves as it was" + ORDER)

    def vary(
        self, precision: str | None = None, reaches: Sequence[float] = (), offset: float = 0, changed: int | None = None
    ) -> bool:
        """Writes the reference's results on other values, and says whether it took them.

        Each array of floats moves by its reach times kernelseal's noise, as a share of itself, and by `offset` times that
        noise. Or else the middle element of one array is `changed`.
        """
        working, noise = precision or "float32", self.read("noise") if reaches else None

        def varied(array: Any, at: int) -> Any:
            if at == changed and _arrays.size(array):
                flat = _arrays.cast(array, working).reshape(-1)
                flat[len(flat) // 2] += 1
                return flat.reshape(array.shape)
            if noise is None:
                return array
            # Each array takes the noise from where the one before it stopped.
            start = sum(it["len"] for it in self.inputs[:at])
            own = importlib.import_module("numpy").roll(noise, -start)
            wide, moves = _arrays.cast(array, working, copy=False), _arrays.tiled(array, own, working)
            return wide + (abs(wide) * reaches[at] + offset) * moves

        try:
            results = _reference.evaluate(self.case, precision if self.is_float64 else None, varied)
        except Exception as error:
            if re.search(FAULTS, str(error)) or "out of memory" in str(error):
                raise
            return False
        if [getattr(results[place], "shape", None) for place in self.places] != self.shapes:
            return False
        self.write("reference", results)
        return True
