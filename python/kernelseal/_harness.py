"""The process that kernelseal starts for a bench file.

It imports the heavy libraries once and never starts CUDA. For each request in its folder it forks, so every run has a
fresh context, and a fault or a hang ends only one case.
"""

from __future__ import annotations

import ctypes
import faulthandler
import functools
import gc
import hashlib
import json
import os
import re
import signal
import sys
import time
import traceback
from typing import IO, Any, Callable

from . import _files, _measure, _preload
from ._files import Refusal
from ._honesty import FAULTS, Flaw

POLL_S = 0.003


def own_line(frames: list[tuple[str, int]]) -> str:
    """The innermost of these places that is in the user's tree, as the start of a sentence."""
    root = os.environ.get("KERNELSEAL_ROOT", os.getcwd())
    for path, line in frames:
        if os.path.abspath(path).startswith(root + os.sep) and "-packages" not in path and os.path.isfile(path):
            return f"{os.path.relpath(path)}:{line}: "
    return ""


def failure(error: BaseException) -> dict[str, Any]:
    if isinstance(error, Flaw):
        return {"kind": error.kind, "detail": str(error), "is_the_machines": False}
    frames = [(frame.filename, frame.lineno or 0) for frame in reversed(traceback.extract_tb(error.__traceback__))]
    if isinstance(error, SyntaxError):
        frames.insert(0, (error.filename or "", error.lineno or 0))
    said = (error.msg if isinstance(error, SyntaxError) else str(error)).strip().splitlines()
    is_memory = isinstance(error, MemoryError) or "out of memory" in str(error).lower().replace("_", " ")
    return {
        "kind": "fault" if re.search(FAULTS, str(error)) else "exception",
        "detail": f"{own_line(frames)}{type(error).__name__}" + (f": {said[0][:300]}" if said else ""),
        "is_the_machines": is_memory or isinstance(error, ImportError),
    }


def is_wanted(name: str, bench: str, globs: list[str]) -> bool:
    patterns = [".*".join(map(re.escape, glob.split("*"))) for glob in globs]
    return not globs or any(re.fullmatch(pattern, word) for pattern in patterns for word in (name, bench))


def work(path: str, request: dict[str, Any], done: set[str], events: IO[str], stack: IO[str]) -> None:
    """Measures the rows that are not done, up to the first that fails. A failure may have spoilt the context."""

    def send(row: dict[str, Any] | None, event: dict[str, Any]) -> None:
        print(json.dumps({"row": row, "event": event}), file=events, flush=True)

    named = None
    faulthandler.enable(stack)
    try:
        faulthandler.dump_traceback_later(request["timeout_s"], exit=True, file=stack)
        for row in _files.load(path):
            if row.name in done or not is_wanted(row.name, row.bench.name, request["benches"]):
                continue
            line = getattr(getattr(row.bench.make, "__code__", None), "co_firstlineno", 1)
            is_own = getattr(row.bench.make, "__module__", "") != _files.__name__
            named = {"bench": row.bench.name, "point": row.point, "line": line if is_own else 1}
            send(named, {"began": True})
            faulthandler.dump_traceback_later(request["timeout_s"], exit=True, file=stack)
            _measure.measure(row, request, functools.partial(send, named))
        send(None, {"ended": True})
    except Refusal as refusal:
        send(None, {"refused": str(refusal)})
    except BaseException as error:  # noqa: BLE001
        traceback.print_exc()
        send(named, {"failed": failure(error)})
    getattr(sys.modules.get("sitecustomize"), "report", lambda: None)()


def trace(path: str, timeout_s: float) -> None:
    """Calls each case, for the witness that the request's variables name."""
    faulthandler.enable()
    faulthandler.dump_traceback_later(timeout_s, exit=True)
    for row in _files.load(path):
        _measure.trace(row)
    ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).kernelseal_witness_finish()


def in_a_fork(folder: str, env: dict[str, str], job: Callable[[], None]) -> int:
    """Returns the status that the fork ended with."""
    child = os.fork()
    if child == 0:
        try:
            printed = os.open(f"{folder}/printed", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            for stream in (1, 2):
                os.dup2(printed, stream)
            os.environ.update(env)
            job()
            os._exit(0)
        except BaseException:  # noqa: BLE001
            traceback.print_exc()
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1]


def death(status: int, stack: str, timeout_s: float) -> dict[str, Any]:
    """Why a child ended with no word of its own."""
    frames = [(path, int(line)) for path, line in re.findall(r'File "(.*)", line (\d+)', stack)]
    killer = os.WTERMSIG(status) if os.WIFSIGNALED(status) else None
    if stack.startswith("Timeout"):
        kind, what = "hang", f"it did not finish within {timeout_s:g} s; `timeout` or --timeout allows longer"
    elif killer == signal.SIGKILL:
        kind, what = "exception", "it was killed, which often means that memory ran out"
    else:
        kind, what = "fault", f"it crashed: {signal.Signals(killer).name}" if killer else "it ended the process"
    return {"kind": kind, "detail": own_line(frames) + what, "is_the_machines": killer == signal.SIGKILL}


def answer(path: str, folder: str, request: dict[str, Any]) -> list[dict[str, Any]]:
    all_events: list[dict[str, Any]] = []
    while True:
        done = {it["row"]["bench"] + it["row"]["point"] for it in all_events if it["row"]}
        with open(f"{folder}/events", "w+") as events, open(f"{folder}/stack", "w+") as stack:
            status = in_a_fork(folder, request["env"], functools.partial(work, path, request, done, events, stack))
            for file in (events, stack):
                file.seek(0)
            sent = [json.loads(line) for line in events if line.endswith("\n")]
            last = sent[-1] if sent else {"row": None, "event": {}}
            if not last["event"].keys() & {"ended", "refused", "failed"}:
                last = {"row": last["row"], "event": {"failed": death(status, stack.read(), request["timeout_s"])}}
                sent.append(last)
        if "failed" in last["event"] and len(sent) > 1:
            last["event"]["failed"]["case"] = sent[-2]["event"].get("trying")
        all_events += [it for it in sent if "trying" not in it["event"]]
        if last["row"] is None:
            return all_events


def serve(path: str, folder: str) -> None:
    _preload.preload(path)
    # A search of all objects then passes over the libraries' own, and a fork need not copy them.
    gc.freeze()
    while True:
        while not os.path.exists(f"{folder}/request"):
            if not os.path.exists(f"{folder}/wanted"):
                raise SystemExit
            time.sleep(POLL_S)
        with open(f"{folder}/request", encoding="utf-8") as file:
            request = json.load(file)
        os.remove(f"{folder}/request")
        if request.get("traced"):
            status = in_a_fork(folder, request["env"], functools.partial(trace, path, request["timeout_s"]))
            reply: Any = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        else:
            reply = answer(path, folder, request)
        with open(f"{folder}/answer.part", "w", encoding="utf-8") as file:
            json.dump(reply, file)
        os.rename(f"{folder}/answer.part", f"{folder}/answer")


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
