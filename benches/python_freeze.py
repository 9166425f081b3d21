"""Times a freeze of the Triton example beside one script that gives its kernel to `do_bench`. Needs a GPU."""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from timing import commit, run

EXAMPLE = Path(__file__).resolve().parent.parent / "artifacts" / "triton-softmax"
PLAIN = """
import torch, triton
from softmax import triton_softmax
x = torch.randn(4096, 4096, device="cuda")
print(triton.testing.do_bench(lambda: triton_softmax(x)), triton.testing.do_bench(lambda: x.softmax(-1)))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernelseal", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(EXAMPLE, Path(scratch) / "example")
        (folder / ".gitignore").write_text("/keys\n")
        commit(folder)
        freeze = [arguments.kernelseal.resolve(), "freeze", "--force", "-o", "../example.kseal"]
        walls = []
        # The first round may fill Triton's cache, so it is printed and not counted.
        for _ in range(arguments.rounds + 1):
            walls.append([run(command, folder)[0].wall for command in (freeze, [sys.executable, "-Bc", PLAIN])])
            print("freeze {:.2f} s, do_bench {:.2f} s".format(*walls[-1]), flush=True)
    own, peer = (statistics.median(side) for side in zip(*walls[1:], strict=True))
    print(f"\nWall time: kernelseal {own:.2f} s, do_bench {peer:.2f} s, ratio {own / peer:.2f}")


if __name__ == "__main__":
    main()
