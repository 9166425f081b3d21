"""Times callables in the caller's own process. The binary runs beside it, and decides everything."""

from __future__ import annotations

import contextlib
import functools
import random
import subprocess
import sys
import tempfile
import traceback
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator, Sequence, overload

from . import _arrays, _cuda, _honesty, _reference
from ._binary import binary
from ._case import Bench, Case
from ._files import Row
from ._messages import decode, encode
from ._opened import Opened
from ._session import Session

Function = Callable[..., Any]


class Error(RuntimeError):
    """The callables could not be compared."""


@dataclass(frozen=True)
class Result:
    """One candidate, held against the base.

    outcome: "faster", "slower", "same", "inconclusive", or "failed" for one that is wrong or raised.
    change, interval: Its time over the base's, less one, and the 99% interval of that.
    time, base_time: In microseconds.
    rank: Its place among the candidates, from 1. Those that could not be told apart share one.
    index: Its place in the list that was given.
    """

    name: str
    outcome: str
    change: float | None
    interval: tuple[float, float] | None
    reason: str
    time: float | None
    base_time: float | None
    rank: int
    index: int
    candidate: Function = field(repr=False, compare=False)

    def __str__(self) -> str:
        figures = "" if self.change is None or self.outcome == "failed" else f", {self.change:+.2%}"
        return f"{self.name}: {self.outcome}{figures}: {self.reason}"


class Here(Session):
    """A session whose sides are callables that the caller holds already."""

    def __init__(self, folder: str, cases: list[Case]) -> None:
        super().__init__(folder, None)
        self.cases = cases
        self.raised: dict[int, Exception] = {}

    def open(self, side: int, place: int, reads_ptx: bool, is_for_oracle: bool) -> dict[str, Any]:
        self.side, case = side, self.cases[side]
        opened = self.opened[side] = Opened(Row(Bench("", lambda: case, {}, {}), {}), case, lambda: None, self.folder)
        opened.first_calls(with_baseline=False, is_checked=self.is_checked)
        return {**opened.described(), "ptx": []}

    def converse(self, job: dict[str, Any]) -> Any:
        """Answers the binary's requests until it gives its own answer."""
        self.is_checked = "compare" in job
        command, pipe = [binary(), "internal-callables", self.folder], subprocess.PIPE
        # In a session of its own, it is spared the Ctrl-C that is meant for this process.
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8", start_new_session=True) as other:
            assert other.stdin and other.stdout
            try:
                other.stdin.write(encode(job))
                other.stdin.flush()
                for message in filter(None, map(decode, other.stdout)):
                    if "found" in message:
                        return message["found"]
                    if "done" in message:
                        refusal = message["done"]["Err"]
                        raise self.raised.get(0) or Error("\n  ".join([refusal["message"], *refusal["notes"]]))
                    other.stdin.write(encode({"found": self.reply(message)}, {"done": {"Ok": None}}))
                    other.stdin.flush()
            finally:
                other.kill()
        raise Error(f"{binary()} gave no answer\n  install the wheel again, so that it matches this module")

    def reply(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"value": self.answer(request["method"], request["arguments"])}
        except Exception as error:
            said = self.failed(error)
            frames = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
            # After a fault the context is lost, and that is the caller's to know. So is a reference that raises.
            if said["failed"]["kind"] == "fault" or _reference.evaluate.__code__ in frames or not self.is_checked:
                raise
            if not isinstance(error, _honesty.Flaw):
                self.raised[said["failed"]["side"]] = error
            return said


@contextlib.contextmanager
def leaving_no_trace(arguments: Any) -> Iterator[None]:
    """The checks put other values into the arrays and seed the generators, and all of that is undone."""
    arrays = [_arrays.without_repeats(it) for it in _arrays.arrays(arguments)]
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        if numpy:
            undo.callback(numpy.random.set_state, numpy.random.get_state())
            undo.enter_context(numpy.errstate(all="ignore"))
        if torch:
            devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
            undo.enter_context(torch.random.fork_rng(devices=list(devices)))
            for device in [it.device for it in arrays if _arrays.is_torch(it) and it.is_cuda][:1]:
                undo.enter_context(torch.cuda.device(device))
        for array in arrays:
            undo.callback(_arrays.assign, array, _arrays.copy(array))
        for container in _arrays.containers(arguments):
            undo.callback(_arrays.refill, container, container.copy())
        yield


def ask(cases: list[Case], job: dict[str, Any]) -> Any:
    with tempfile.TemporaryDirectory(prefix="kernelseal-") as folder:
        return Here(folder, cases).converse(job)


def name_of(function: Function, place: int) -> str:
    name = getattr(function.func if isinstance(function, functools.partial) else function, "__name__", "<")
    return f"candidate {place}" if name.startswith("<") else name


@overload
def compare(base: Function, candidate: Function, *args: Any, **options: Any) -> Result: ...


@overload
def compare(base: Function, candidate: Sequence[Function], *args: Any, **options: Any) -> list[Result]: ...


def compare(
    base: Function,
    candidate: Function | Sequence[Function],
    *args: Any,
    reference: Function | None = None,
    threshold: float | None = None,
    budget: float | None = None,
    **options: Any,
) -> Result | list[Result]:
    """Lets `base(*args)` and `candidate(*args)` take turns, and says which is faster. A list is ranked, the best first.

    reference: The same operator, written plainly. Without one, a candidate must give the base's results.
    threshold: A smaller change, as a fraction, counts as none.
    budget: The seconds after which no further round of samples begins.
    The other options are those of `Case`, such as `outputs`.
    """
    candidates = [candidate] if callable(candidate) else list(candidate)
    if not candidates:
        raise ValueError("there is no candidate to compare with the base")
    if threshold is not None and not 0 < threshold < 1:
        raise ValueError("`threshold` is a fraction, such as 0.01")
    if budget is not None and not 0 <= budget < 1e6:
        raise ValueError("`budget` is a count of seconds")
    cases = [Case(it, *args, reference=reference, **options) for it in (base, *candidates)]
    job = {"compare": {"sides": len(cases), "threshold": threshold, "budget_s": budget}}
    with leaving_no_trace(args):
        ranked = ask(cases, job)
    results = []
    for found in ranked:
        function, found["interval"] = candidates[found["index"]], found["interval"] and tuple(found["interval"])
        results.append(Result(name=name_of(function, found["index"]), candidate=function, **found))
    return results[0] if callable(candidate) else results


def milliseconds(functions: Sequence[Function], quantiles: Sequence[float], rounds: int | None) -> list[list[float]]:
    """A tuner's callables take no arguments, so only a context shows that they use the GPU."""
    functions[0]()
    cases = [Case(it, gpu=_cuda.is_started()) for it in functions]
    job = {"time": {"sides": len(cases), "quantiles": list(quantiles), "rounds": rounds}}
    return [[time / 1e3 for time in times] for times in ask(cases, job)]


def do_bench(function: Function, quantiles: Sequence[float] | None = None, **_: Any) -> float | list[float]:
    """For `triton.autotune(do_bench=kernelseal.do_bench)`: the median time in milliseconds, or these quantiles."""
    times = milliseconds([function], quantiles or [0.5], None)[0]
    return times[0] if len(times) == 1 else times


def do_bench_many(functions: Sequence[Function], *, repeat: int | None = None, **_: Any) -> list[float]:
    """For `helion.kernel(autotune_benchmark_fn=kernelseal.do_bench_many)`: each one's median time in milliseconds."""
    return [times[0] for times in milliseconds(functions, [0.5], repeat)] if functions else []
