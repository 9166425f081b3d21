"""Ways in which a callable can seem fast without doing its work. None of these checks needs a reference."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
import threading
import time
from time import sleep
from typing import Any, Callable

from . import _arrays
from ._case import OMITTED, Case
from ._timing import TRIES, Arm, gpu

CLOCKS = {name: getattr(time, name) for name in ("time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic")}
# Work that is left on a thread gets this long to show itself.
SETTLE_S = 0.02
# In a first answer and after the first run, that is waited for only where Python has such a thread.
is_in_a_hurry = False
UNORDERED = "its work is not ordered on the caller's stream, so it would not be timed; join any other stream or thread"
FAULTS = r"illegal (memory|instr|addr)|misaligned|device-side assert|launch fail|ILLEGAL_|LAUNCH_FAILED|ERROR_ASSERT"


class Flaw(Exception):
    def __init__(self, detail: str, kind: str = "check") -> None:
        super().__init__(detail)
        self.kind = kind


def require_own_timers() -> None:
    replaced = [f"time.{name}" for name, clock in CLOCKS.items() if getattr(time, name) is not clock]
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is not None:
        home = os.path.dirname(cuda.__file__)
        watched = {"synchronize": cuda.synchronize, "Event.record": cuda.Event.record}
        watched["Event.elapsed_time"] = cuda.Event.elapsed_time
        for name, function in watched.items():
            if not getattr(getattr(function, "__code__", None), "co_filename", "").startswith(home):
                replaced.append(f"torch.cuda.{name}")
    if replaced:
        raise Flaw(f"it has replaced {', '.join(replaced)}")


def snapshot(result: Any, copy: Callable[[Any], Any] = _arrays.copy) -> Any:
    """A copy of a result, as it is now. One that has yet to be computed is refused."""

    def copied(leaf: Any) -> Any:
        is_disguised = (_arrays.is_torch(leaf) or _arrays.is_numpy(leaf)) and not type(leaf).__module__.startswith(
            ("torch", "numpy")
        )
        is_promise = inspect.isgenerator(leaf) or inspect.isawaitable(leaf) or isinstance(leaf, (map, filter))
        if is_disguised or is_promise or (hasattr(leaf, "__array__") and not _arrays.is_array(leaf)):
            raise Flaw(f"it returns a {type(leaf).__name__}, which may do its work later; return a plain array")
        if isinstance(leaf, _arrays.CONTAINERS):
            return leaf.copy()
        # Two sparse results may store the same elements in another order.
        leaf = leaf.to_dense() if _arrays.is_sparse(leaf) else leaf
        return copy(_arrays.view(leaf)) if _arrays.is_array(leaf) else leaf

    return _arrays.mapped(copied, _arrays.opened(result))


def samples_of(result: Any) -> list[Any]:
    """The values of a result, with a sample in place of each array."""
    return [snapshot(leaf, _arrays.Sample) for leaf in _arrays.leaves(_arrays.opened(result))]


def inputs_of(case: Case) -> list[Any]:
    """The arrays that the callable must leave as they are."""
    return _arrays.arrays([value for place, value in enumerate(case.args) if place not in case.outputs])


def require_unchanged(case: Case, before: list[Any]) -> None:
    for array, saved in zip(inputs_of(case), before):
        if not _arrays.equal(array, saved):
            detail = f"it changed its input {_arrays.describe(array)}; if it should, name its place in outputs="
            raise Flaw(detail, "changed-input")


def plain_inputs(case: Case) -> list[tuple[Any, Any]]:
    """The lists, sets and byte arrays that the callable must leave as they are, each with a copy."""
    given = [] if "plain-inputs" in OMITTED else [it for at, it in enumerate(case.args) if at not in case.outputs]
    return [(it, it.copy()) for it in _arrays.containers(given)]


def holds_the_same(container: Any, values: Any) -> bool:
    # An item that is the same object is not compared, so only an array that was moved or replaced can raise.
    with contextlib.suppress(ValueError, RuntimeError):
        return bool(container == values)
    return False


def require_as_given(inputs: list[tuple[Any, Any]]) -> None:
    """A list that one call has sorted is less work for the next. Each is put back, since other sides may share it."""
    changed = [it for it in inputs if not holds_the_same(*it)]
    for container, values in changed:
        _arrays.refill(container, values)
    if changed:
        detail = f"it changed its input {type(changed[0][0]).__name__}; if it should, name its place in outputs="
        raise Flaw(detail, "changed-input")


def checked_call(arm: Arm) -> Any:
    """Calls it once, and returns a copy of its result as the caller's next step would find it.

    On a GPU the inputs hold NaN until the stream is released. So work on another stream that does not wait for this
    one reads NaN, and work that this one does not wait for is missing from the copy.
    """
    inputs = inputs_of(arm.case)
    saved = [_arrays.copy(array) for array in inputs]
    if arm.on_gpu and not arm.is_lazy and not arm.waits:
        on_gpu = [(array, values) for array, values in zip(inputs, saved) if _arrays.on_gpu(array)]
        hidden = [(array, values) for array, values in on_gpu if _arrays.is_float(array) and array.is_contiguous()]

        def work() -> Any:
            for array, values in hidden:
                _arrays.assign(array, values)
            arm.result = arm.call()
            return snapshot(arm.results())

        # A first call may wait, to load a kernel or to record a graph. Once the gate has given up, nothing is hidden.
        for _ in range(TRIES):
            arm.result = copy = None
            arm.restore()
            for array, _ in hidden:
                _arrays.fill_with_nan(array)
            gpu().wait()
            copy, held = gpu().behind_gate(work)
            if held:
                break
    else:
        arm.restore()
        arm.finish(None)
        arm.result = arm.call()
        arm.finish(arm.result if arm.is_lazy else None)
        copy = snapshot(arm.results())
    require_unchanged(arm.case, saved)
    return copy


def holds_nan(array: Any) -> bool:
    return bool(_arrays.is_nan(array).any())


def require_finished(arm: Arm) -> None:
    """The arm holds the result of a plain call, and the GPU is idle."""

    def as_they_are() -> list[Any]:
        return _arrays.arrays(snapshot(arm.results(), lambda array: array))

    had_nan = [holds_nan(array) for array in as_they_are()]
    copies = _arrays.arrays(checked_call(arm))
    if not is_in_a_hurry or set(threading.enumerate()) - arm.threads_before:
        sleep(SETTLE_S)
    for copy, settled, is_its_own in zip(copies, as_they_are(), had_nan):
        read_poison = holds_nan(copy) and not is_its_own
        if read_poison or not _arrays.equal(copy, settled):
            raise Flaw(UNORDERED)
