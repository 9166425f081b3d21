"""What kernelseal can ask of a process. Each method of `Session` is a request, and returns its answer.

kernelseal decides how long to warm up and to sample, which values to try, and what is near enough. A side is the place
of a version among those that are compared. The base's is 0.
"""

from __future__ import annotations

import ctypes
import faulthandler
import os
import re
import sys
import traceback
from typing import IO, Any

from . import _arrays, _cuda, _honesty, _spares, _triton
from ._case import OMITTED
from ._files import Refusal
from ._heat import Heat
from ._honesty import FAULTS, Flaw
from ._opened import Opened
from ._timing import Arm, gpu
from ._versions import Libraries, Version

TRACED_CALLS = 50
# These are the oracle's requests, which go to the case that it examines.
OF_THE_ORACLE = ("declared", "tie", "arrange", "evaluate", "vary")


def own_line(frames: list[tuple[str, int]]) -> str:
    """The innermost of these places that is in the user's tree, as the start of a sentence."""
    root = os.environ.get("KERNELSEAL_ROOT", os.getcwd())
    for path, line in frames:
        if os.path.abspath(path).startswith(root + os.sep) and "-packages" not in path and os.path.isfile(path):
            return f"{os.path.relpath(path)}:{line}: "
    return ""


def failure(error: BaseException) -> dict[str, Any]:
    if isinstance(error, Flaw):
        return {"kind": error.kind, "detail": str(error), "is_a_flaw": True}
    frames = [(frame.filename, frame.lineno or 0) for frame in reversed(traceback.extract_tb(error.__traceback__))]
    if isinstance(error, SyntaxError):
        frames.insert(0, (error.filename or "", error.lineno or 0))
    said = (error.msg if isinstance(error, SyntaxError) else str(error)).strip().splitlines()
    # Triton's compiler quotes the source first, and gives the cause last.
    cause = said[-1:] if type(error).__name__ == "CompilationError" else said[:1]
    is_memory = isinstance(error, MemoryError) or "out of memory" in str(error).lower().replace("_", " ")
    return {
        "kind": "fault" if re.search(FAULTS, str(error)) else "exception",
        "detail": f"{own_line(frames)}{type(error).__name__}" + "".join(f": {line[:300]}" for line in cause),
        "is_the_machines": is_memory or isinstance(error, ImportError),
    }


class Session:
    def __init__(self, folder: str, stack: IO[str] | None) -> None:
        """Arrays are exchanged in `folder`. `stack` receives the Python stack of a hang, which then ends the process."""
        self.folder, self.stack = folder, stack
        self.versions: dict[int, Version] = {}
        self.opened: dict[int, Opened] = {}
        # The base's cases by their places, in a process that stays.
        self.kept: dict[int, Opened] = {}
        self.heat: Heat | None = None
        self.examined: Opened | None = None
        self.libraries = Libraries()
        self.side = 0

    def answer(self, method: str, arguments: dict[str, Any]) -> Any:
        return getattr(self.examined if method in OF_THE_ORACLE else self, method)(**arguments)

    def failed(self, error: BaseException) -> dict[str, Any]:
        """The answer to a request that raised this."""
        if isinstance(error, Refusal):
            return {"refused": str(error).splitlines()}
        return {"failed": {**failure(error), "side": self.heat.side if self.heat else self.side}}

    def wind_up(self, longer_s: float = 0) -> None:
        if self.stack:
            faulthandler.dump_traceback_later(self.timeout_s + longer_s, exit=True, file=self.stack)

    def begin(
        self, variables: list[list[str]], timeout_s: float, gate: dict[str, Any], omitted: list[str], is_quick: bool
    ) -> None:
        os.environ.update({name: value for name, value in variables})
        _cuda.GATE.update(gate)
        OMITTED.update(omitted)
        self.timeout_s, self.is_quick = timeout_s, is_quick
        _arrays.MOST_JUDGED = _arrays.FEW_JUDGED if is_quick else _arrays.MOST_JUDGED
        _honesty.is_in_a_hurry = is_quick or os.environ.get("KERNELSEAL_RUN", "1") != "1"

    def load(self, side: int, script: dict[str, str]) -> list[dict[str, Any]]:
        """Imports a version of the file, and names its rows."""
        self.wind_up()
        self.side, self.versions[side] = side, Version(**script)
        self.versions[side].load(is_alone=len(self.versions) == 1)
        return [row.described() for row in self.versions[side].rows]

    def marks(self, sides: list[int]) -> list[list[str] | None]:
        return [self.versions[side].marks() for side in sides]

    def trace(self) -> None:
        """Calls each case, for the witness that the variables name."""
        witness = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])
        for row in self.versions[0].rows:
            witness.kernelseal_witness_set_up(True)
            case = row.case()
            arm = Arm(case, case.function)
            witness.kernelseal_witness_set_up(False)
            for _ in range(TRACED_CALLS):
                arm.prepare()
                arm.finish(arm.call())
        witness.kernelseal_witness_finish()

    def open(self, side: int, place: int, reads_ptx: bool, is_for_oracle: bool) -> dict[str, Any] | None:
        """Makes a row's case, calls it, and checks that it did its work. The oracle wants none without a reference."""
        self.wind_up()
        self.side = side
        with self.versions[side].acting(is_alone=len(self.versions) == 1):
            return self.open_entered(side, place, reads_ptx, is_for_oracle)

    def open_entered(self, side: int, place: int, reads_ptx: bool, is_for_oracle: bool) -> dict[str, Any] | None:
        version, ptx = self.versions[side], []
        opened = self.kept.get(place) if side == 0 else None
        if opened is None:
            # What an earlier case tuned and compiled is not this one's.
            _triton.tuned()
            opened = Opened(version.rows[place], version.rows[place].case(), version.enter, self.folder)
            if is_for_oracle and opened.case.reference is None:
                return None
            reads_ptx = reads_ptx and opened.case.reference is not None and not opened.case.allow_unfenced
            if reads_ptx:
                _triton.signalling_ptx()
            opened.first_calls(with_baseline=not is_for_oracle and not self.is_quick)
            opened.tuned = _triton.tuned()
            ptx = _triton.signalling_ptx() if reads_ptx else []
            if side == 0 and self.is_quick and (not opened.arms[0].on_gpu or gpu().has_room()):
                self.kept[place] = opened
        self.opened[side] = opened
        return {**opened.described(), "ptx": ptx}

    def gather(self, sides: list[int], is_checked: bool) -> list[dict[str, Any] | None]:
        """Has these open cases take turns from now on."""
        self.wind_up()
        self.heat = Heat({side: self.opened[side] for side in sides})
        gaps: list[dict[str, Any] | None] = [None for _ in sides]
        if is_checked:
            gaps = self.heat.gather()
        self.heat.save_inputs()
        return gaps

    def sample(self, turns: list[int], calls: list[int]) -> tuple[list[float], list[str]]:
        assert self.heat
        return self.heat.sample(turns, calls)

    def held(self, side: int, arm: int) -> Arm:
        assert self.heat
        self.wind_up()
        return self.heat.turn_to(side, self.opened[side].arms[arm])

    def repeat(self, side: int, arm: int, calls: int) -> dict[str, float]:
        return self.held(side, arm).repeat(calls)

    def tick(self, side: int, arm: int, period_ns: int, ticks: int) -> list[dict[str, float]]:
        held = self.held(side, arm)
        self.wind_up(period_ns * ticks / 1e9)
        return held.tick(period_ns, ticks)

    def require_unchanged(self) -> None:
        assert self.heat
        self.heat.require_unchanged()

    def spot_check(self, seed: int) -> list[dict[str, Any]] | None:
        assert self.heat
        return self.heat.spot_check(seed)

    def clock_mhz(self) -> float | None:
        assert self.heat
        return gpu().clock_mhz() if self.heat.base.arms[0].on_gpu else None

    def close(self) -> list[dict[str, Any]]:
        assert self.heat
        facts = self.heat.close()
        self.heat.base.has_passed = self.heat.base in self.kept.values()
        return facts

    def kernels(self, side: int) -> list[dict[str, Any]]:
        """The Triton kernels that one call of a side launches. Their cubins go into files."""
        assert self.heat
        arm = self.heat.turn_to(side)
        arm.restore()
        return _triton.launched(arm.call, self.folder)

    def examine(self, side: int, is_last: bool) -> None:
        """Turns the oracle's requests to a side. With `is_last`, its arrays will not be needed again."""
        assert self.heat
        self.wind_up()
        self.examined = self.heat.ready_for_oracle(side, is_last and not self.is_quick)

    def disband(self) -> None:
        """Lets the open cases go."""
        if self.heat:
            self.heat.disband()
        self.heat, self.examined, self.opened = None, None, {}

    def start_spares(self, count: int) -> None:
        """Has the server start the next runs' contexts, now that nothing more is timed."""
        if _cuda.is_started() and gpu().has_room(count):
            _spares.ask_for(count, self.folder)

    def rest(self) -> None:
        """Forgets all but the base, until the next edit."""
        self.disband()
        for side in [it for it in self.versions if it > 0]:
            self.versions.pop(side).unload()
        self.libraries.note()
        faulthandler.cancel_dump_traceback_later()

    def is_stale(self) -> bool:
        return self.libraries.have_changed()

    def report_imports(self) -> None:
        for version in self.versions.values():
            version.enter()
            getattr(sys.modules.get("sitecustomize"), "report", lambda: None)()
