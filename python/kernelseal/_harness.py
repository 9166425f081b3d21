"""The process that kernelseal starts for a bench file.

It imports the heavy libraries once and never starts CUDA. For each run it forks, so every run has a fresh context, and a
fault or a hang ends only one case. The fork answers kernelseal's requests, each with a method of a `Session`.
"""

from __future__ import annotations

import faulthandler
import gc
import hashlib
import os
import re
import signal
import sys
import traceback
from typing import Any, Iterator

from . import _preload
from ._files import Refusal
from ._honesty import Flaw
from ._messages import MARK, decode, encode
from ._session import Session, own_line
from ._spares import Spares


class Channel:
    """The standard streams, which the bench's own code must not read or write."""

    def __init__(self) -> None:
        self.input, self.output = open(os.dup(0), encoding="utf-8"), open(os.dup(1), "w", encoding="utf-8")  # noqa: SIM115
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.speaker = os.getpid()

    def requests(self) -> Iterator[dict[str, Any]]:
        while True:
            line = self.input.readline()
            if not line or line.strip() == MARK + "null":
                return
            if line.startswith(MARK):
                yield decode(line)

    def answer(self, **found: Any) -> None:
        # A child that the bench forked may return or raise its way up to here, and must not answer for its parent.
        if os.getpid() != self.speaker:
            os._exit(0)
        print(encode({"found": found}, {"done": {"Ok": None}}), end="", file=self.output, flush=True)


def death(status: int, stack: str, timeout_s: float) -> dict[str, Any]:
    """Why a fork ended."""
    frames = [(path, int(line)) for path, line in re.findall(r'File "(.*)", line (\d+)', stack)]
    killer = os.WTERMSIG(status) if os.WIFSIGNALED(status) else None
    if stack.startswith("Timeout"):
        kind, what = "hang", f"it did not finish within {timeout_s:g} s; `timeout` or --timeout allows longer"
    elif killer == signal.SIGKILL:
        kind, what = "exception", "it was killed, which often means that memory ran out"
    else:
        kind, what = "fault", f"it crashed: {signal.Signals(killer).name}" if killer else "it ended the process"
    return {
        "kind": kind,
        "detail": own_line(frames) + what,
        "is_the_machines": killer == signal.SIGKILL,
        "exit_code": 128 + killer if killer else os.WEXITSTATUS(status),
    }


def answer(channel: Channel, session: Session, request: dict[str, Any]) -> None:
    try:
        channel.answer(value=session.answer(request["method"], request["arguments"]))
    except BaseException as error:  # noqa: BLE001
        if not isinstance(error, (Flaw, Refusal)):
            traceback.print_exc()
        channel.answer(**session.failed(error))


def be_the_fork(channel: Channel, folder: str, first: dict[str, Any]) -> None:
    try:
        signal.signal(signal.SIGUSR1, signal.SIG_DFL)
        # A fresh process would draw other numbers than the last one did.
        getattr(sys.modules.get("numpy.random"), "seed", lambda: None)()
        printed = os.open(f"{folder}/printed", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        for stream in (1, 2):
            os.dup2(printed, stream)
        with open(f"{folder}/stack", "a") as stack:
            faulthandler.enable(stack)
            channel.speaker = os.getpid()
            session = Session(folder, stack)
            answer(channel, session, first)
            for request in channel.requests():
                if request["method"] == "end":
                    break
                answer(channel, session, request)
            session.report_imports()
    finally:
        os._exit(0)


def serve(path: str, folder: str) -> None:
    channel = Channel()
    # Imports leave next to no garbage, and looking for it takes a seventh of their time.
    gc.disable()
    sets_variables = _preload.preload(path)
    # A search of all objects then passes over the libraries' own, and a fork need not copy them.
    gc.freeze()
    gc.enable()
    spares = Spares(folder, lambda request: be_the_fork(channel, folder, request), not sets_variables)
    # Any other request was meant for a fork that has ended, and the news of that end answers it.
    for request in (it for it in channel.requests() if it["method"] == "begin"):
        with open(f"{folder}/stack", "w+") as stack:
            status = os.waitpid(spares.fork(request), 0)[1]
            ending = death(status, stack.read(), request["arguments"]["timeout_s"])
            channel.answer(failed={**ending, "spares": spares.settle()})


def set_up_libraries(path: str) -> None:
    # PyTorch looks for ninja on the PATH, which lacks an environment that was not activated.
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)])
    # Versions that take turns would rebuild each other's extension of the same name.
    with open(path, "rb") as file:
        version = hashlib.sha256(file.read()).hexdigest()[:16]
    tools = hashlib.sha256(os.fsencode(sys.prefix)).hexdigest()[:8]
    extensions = os.path.expanduser(f"~/.cache/torch_extensions/kernelseal-{tools}-{version}")
    os.environ.setdefault("TORCH_EXTENSIONS_DIR", extensions)
    # JAX would take most of the GPU's memory at once, and leave the oracle none.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


if __name__ == "__main__":
    set_up_libraries(sys.argv[1])
    serve(*sys.argv[1:3])
