"""Forks that make their CUDA contexts side by side, and then wait for their runs."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import sys
from typing import Any, Callable

from . import _arrays, _cuda, _likeness

Request = Callable[["dict[str, Any]"], None]


def ask_for(count: int, folder: str) -> None:
    """The server is waiting for this fork to end, so only a signal reaches it."""
    with open(f"{folder}/spares", "w") as file:
        file.write(str(count))
    os.kill(os.getppid(), signal.SIGUSR1)


def rehearse(torch: Any) -> None:
    """Each of the kernels that check a case is loaded at its first use, which takes longer than a run's samples do."""
    array = torch.ones(4, device="cuda")
    _arrays.equal(array, _arrays.copy(array) * 0.5)
    _arrays.Sample(array)
    _likeness.Glimpse(array).is_like(_likeness.Glimpse(array + 1))
    del array
    torch.cuda.empty_cache()
    if "triton" in sys.modules:
        with contextlib.suppress(Exception):
            sys.modules["triton"].runtime.driver.active.get_current_target()


def start_context() -> None:
    torch = sys.modules.get("torch")
    if torch:
        rehearse(torch)
        torch.cuda.synchronize()
    else:
        ctypes.CDLL("libcuda.so.1")
        _cuda.start()


class Spare:
    def __init__(self, others: list[Spare], work: Request) -> None:
        (self.ready, says_ready), (orders, self.order) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                for end in [self.order] + [it.order for it in others]:
                    os.close(end)
                start_context()
                os.write(says_ready, b"!")
                with open(orders) as file:
                    work(json.load(file))
            finally:
                os._exit(0)
        os.close(says_ready)
        os.close(orders)
        self.has_started: bool | None = None

    def is_ready(self) -> bool:
        """Waits until it has its context, or has failed to make one."""
        if self.has_started is None:
            self.has_started = bool(os.read(self.ready, 1))
            os.close(self.ready)
        return self.has_started

    def release(self, request: dict[str, Any]) -> int:
        with contextlib.suppress(OSError), open(self.order, "w") as file:
            json.dump(request, file)
        return self.pid


class Spares:
    def __init__(self, folder: str, work: Request, is_allowed: bool) -> None:
        """A file that sets variables may need them set before CUDA starts, and so is not allowed any."""
        self.folder, self.work = folder, work
        self.waiting: list[Spare] = []
        signal.signal(signal.SIGUSR1, self.add if is_allowed else signal.SIG_IGN)

    def add(self, *_: object) -> None:
        with open(f"{self.folder}/spares") as file:
            count = int(file.read())
        while len(self.waiting) < count:
            self.waiting.append(Spare(self.waiting, self.work))

    def settle(self) -> int:
        """Nothing may be timed while one is still starting. Returns how many there are."""
        self.waiting = [it for it in self.waiting if it.is_ready()]
        return len(self.waiting)

    def fork(self, request: dict[str, Any]) -> int:
        """Starts a run, and returns its process. A traced one must bring the witness in before CUDA starts."""
        is_traced = any(name == "CUDA_INJECTION64_PATH" for name, _ in request["arguments"]["variables"])
        if self.waiting and not is_traced:
            return self.waiting.pop(0).release(request)
        child = os.fork()
        if child == 0:
            for spare in self.waiting:
                os.close(spare.order)
            self.work(request)
        return child
