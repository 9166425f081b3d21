"""Times `kernelseal diff` of two nvbench files with samples beside nvbench-compare-robust (cuda-bench[compare])."""

import argparse
import tempfile
from pathlib import Path

from timing import Command, race, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernelseal", type=Path)
    parser.add_argument("files", type=Path, nargs=2, help="written by nvbench's --jsonbin")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    files = [file.resolve() for file in arguments.files]
    ours: Command = [arguments.kernelseal.resolve(), "diff", *files]
    peer: Command = ["nvbench-compare-robust", *files]
    with tempfile.TemporaryDirectory() as scratch:
        # A crash of the peer exits as a broken promise does, so it must first pass alone.
        run(peer, Path(scratch))
        race({"kernelseal diff": ours, "nvbench-compare-robust": peer}, Path(scratch), arguments.rounds, (0, 1, 3))


if __name__ == "__main__":
    main()
