"""Calls a case, and times it."""

from __future__ import annotations

import functools
import threading
from time import perf_counter_ns, sleep
from typing import Any, Callable

from . import _arrays, _cuda
from ._case import OMITTED, Case

# The gate also gives up when the host is held up, so it takes this many times in a row to blame the callable.
TRIES = 3


def gpu() -> _cuda.Gpu:
    return gpu_in(_cuda.current_context() or _cuda.start())


@functools.lru_cache(maxsize=None)
def gpu_in(_context: int) -> _cuda.Gpu:
    driver = _cuda.loaded_driver()
    if driver is None:
        raise RuntimeError("the case is on the GPU, and no library has loaded the CUDA driver")
    return _cuda.Gpu(driver)


def results_of(case: Case, arguments: Any, returned: Any) -> tuple[list[Any], list[Any]]:
    """What a call with `outputs` returned, and the outputs that are not among that.

    A call that returns only its outputs, or views of them, is taken to give them all and in order.
    """
    outputs = [leaf for place in case.outputs for leaf in _arrays.leaves(arguments[place])]
    given, written = [it for it in _arrays.leaves(returned) if it is not None], _arrays.arrays(outputs)
    views = [it for it in _arrays.arrays(given) if any(_arrays.overlap(it, output) for output in written)]
    if len(views) == len(given):
        return outputs, []
    return given, [output for output in outputs if not any(_arrays.is_same(it, output) for it in given)]


class Arm:
    """One callable of a case, with its timer. It is called once when this is made."""

    def __init__(self, case: Case, function: Callable[..., Any]) -> None:
        self.case, self.function = case, function
        self.threads_before = set(threading.enumerate())
        self.remember()
        self.result = self.call()
        found = [leaf for leaf in _arrays.leaves([case.args, self.result]) if _arrays.is_array(leaf)]
        self.on_gpu = any(map(_arrays.on_gpu, found)) if case.gpu is None else case.gpu
        # JAX launches from threads and streams of its own, which no gate of ours can hold.
        self.is_lazy = any(map(_arrays.is_lazy, found))
        self.timer = self.first_timer = "gated" if self.on_gpu and not self.is_lazy else "host"
        self.waits = False
        self.finish(self.result)

    def remember(self) -> None:
        """Takes the outputs' present values for those that each call starts from."""
        self.written = _arrays.arrays([self.case.args[place] for place in self.case.outputs])
        self.pristine = [_arrays.copy(array) for array in self.written]
        places = () if "plain-inputs" in OMITTED else self.case.outputs
        self.refilled = [(it, it.copy()) for it in _arrays.containers([self.case.args[place] for place in places])]

    def call(self) -> Any:
        return self.function(*self.case.args)

    def results(self) -> Any:
        """All that the last call gave."""
        if not self.case._gives_outputs:
            return self.result
        given, others = results_of(self.case, self.case.args, None if "returned-values" in OMITTED else self.result)
        return given + others

    def finish(self, result: Any) -> None:
        for leaf in _arrays.leaves(result) if self.is_lazy else ():
            getattr(leaf, "block_until_ready", lambda: None)()
        if self.on_gpu:
            gpu().wait()

    def restore(self) -> None:
        for array, pristine in zip(self.written, self.pristine):
            _arrays.assign(array, pristine)
        for container, values in self.refilled:
            _arrays.refill(container, values)

    def prepare(self) -> None:
        # The last result is let go first, so that its memory can serve again.
        self.result = None
        self.restore()
        if self.on_gpu and self.case.cache == "cold":
            gpu().overwrite_cache()

    def repeat(self, calls: int) -> dict[str, float]:
        """Calls back to back. The outputs are put back only after the last, so that nothing comes between."""

        def work() -> None:
            for _ in range(calls):
                self.result = self.call()

        start = perf_counter_ns()
        if self.timer == "host":
            work()
        else:
            gpu().between_events(work)
        launched = perf_counter_ns()
        self.finish(self.result)
        end = perf_counter_ns()
        took_us = (end - start) / 1e3 if self.timer == "host" else gpu().elapsed_us()
        self.restore()
        return {"took_us": took_us, "waited_us": (end - launched) / 1e3}

    def tick(self, period_ns: int, ticks: int) -> list[dict[str, float]]:
        """Calls on each tick, which a late call does not move."""
        times, due = [], perf_counter_ns()
        for _ in range(ticks):
            due += period_ns
            wake_at = max(due, perf_counter_ns())
            sleep(max(wake_at - perf_counter_ns(), 0) / 1e9)
            woke = perf_counter_ns()
            self.result = self.call()
            self.finish(self.result)
            times.append({"took_us": (perf_counter_ns() - due) / 1e3, "late_us": (woke - wake_at) / 1e3})
            self.result = None
            self.restore()
        return times

    def sample(self, calls: int = 1) -> float:
        """One call's time, in microseconds. The first samples also find out which timer can serve."""
        if self.timer == "gated":
            for _ in range(TRIES):
                self.prepare()
                self.result, held = gpu().behind_gate(lambda: gpu().between_events(self.call))
                if held:
                    return gpu().elapsed_us()
            self.timer, self.waits = "events", True
        self.prepare()
        if self.timer == "events":
            self.result = gpu().between_events(self.call)
            gpu().wait()
            return gpu().elapsed_us()
        self.finish(None)
        start = perf_counter_ns()
        for _ in range(calls):
            self.result = self.call()
        self.finish(self.result)
        return (perf_counter_ns() - start) / 1e3 / calls
