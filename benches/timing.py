"""Runs commands in turn, and reports the medians of their wall time, CPU time and peak memory."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float
    """The peak of the largest process."""


def run(command: Command, folder: Path, exits: Sequence[int] = (0,)) -> tuple[Cost, str]:
    """Runs a command in a scratch folder, with keys of its own. Returns its cost and what it printed."""
    environment = os.environ | {"KERNELSEAL_HOME": str(folder / "keys")}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode not in exits:
            raise SystemExit(f"{command[0]} exited with {child.returncode}:\n{output.read()}{errors.read()}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6), output.read()


def weigh(command: Command, folder: Path, exits: Sequence[int]) -> Cost:
    """A child's peak memory starts at its parent's size, so the small GNU time is the parent here."""
    cost, _ = run(["time", "--quiet", "--format=%M", "--output=peak", *command], folder, exits)
    return replace(cost, megabytes=int((folder / "peak").read_text()) * 1024 / 1e6)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.wall for cost in costs),
        statistics.median(cost.cpu for cost in costs),
        statistics.median(cost.megabytes for cost in costs),
    )


def race(commands: Mapping[str, Command], folder: Path, rounds: int, exits: Sequence[int] = (0,)) -> None:
    """Prints each command's cost, and the first one's over each other's. A first round only warms the caches."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            costs[name].append(weigh(command, folder, exits))
    (first, ours), *others = medians = [(name, median(all_rounds[1:])) for name, all_rounds in costs.items()]
    print(f"Medians of {rounds} rounds on {os.cpu_count()} cores, at a load of {os.getloadavg()[0]:.1f}")
    for name, cost in medians:
        print(f"  {name:<32} {cost.wall:8.3f} s wall {cost.cpu:8.3f} s CPU {cost.megabytes:6.0f} MB")
    for name, cost in others:
        wall, cpu, memory = ours.wall / cost.wall, ours.cpu / cost.cpu, ours.megabytes / cost.megabytes
        print(f"  {first} over {name}: {wall:.3g}x wall, {cpu:.3g}x CPU, {memory:.3g}x memory")


def commit(repository: Path) -> str:
    """Commits all of a folder, which it makes a repository if need be. Returns the commit."""
    author = ["-c", "user.name=Bench", "-c", "user.email=bench@example.invalid"]
    for step in (["init", "-q"], ["add", "-A"], [*author, "-c", "gc.auto=0", "commit", "-q", "-m", "Add the files"]):
        subprocess.run(["git", *step], cwd=repository, check=True)
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=repository, text=True).strip()
