"""Times freezing a large source tree beside `git archive | zstd`, and verifying it beside `zstd -dc | sha256sum`.

The freeze does more than pack: it also exports the tree, runs a trivial command in it, and removes it again.
"""

import argparse
import random
import subprocess
import tempfile
from pathlib import Path

from timing import Command, commit, race


def write_tree(root: Path, size: int) -> int:
    """Writes seeded text that compresses about as code does, in files of very unequal size. Returns their count."""
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinsrlcdu_mpf", k=chance.randint(2, 12))) for _ in range(3000)]
    lines = ["    {} = {}({}, {});\n".format(*chance.choices(words, k=4)) for _ in range(50_000)]
    files = 0
    while size > 0:
        start = chance.randrange(len(lines) - 1000)
        count = min(1 + int(chance.lognormvariate(6.3, 1.2)), 50_000)
        path = root / f"module{files // 50}" / f"file{files}.cu"
        path.parent.mkdir(parents=True, exist_ok=True)
        size -= path.write_text("".join(chance.choices(lines[start : start + 1 + count // 3], k=count)))
        files += 1
    return files


def shell(line: str) -> Command:
    return ["bash", "-o", "pipefail", "-c", line]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernelseal", type=Path)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    kernelseal = arguments.kernelseal.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = write_tree(folder / "tree", arguments.megabytes * 10**6)
        commit(folder / "tree")
        # As in a clone, the objects are in one pack.
        subprocess.run(["git", "repack", "-adq", "--window=0"], cwd=folder / "tree", check=True)
        freeze: Command = [
            kernelseal,
            "freeze",
            "tree",
            "--runs=1",
            "--force",
            "-o",
            "a.kseal",
            "--",
            "echo",
            "hits: 1",
        ]
        archive = shell("git -C tree archive HEAD | zstd -qf -o a.tar.zst")
        race({"kernelseal freeze": freeze, "git archive | zstd": archive}, folder, arguments.rounds)
        verify: Command = [kernelseal, "verify", "a.kseal"]
        digest = shell("zstd -dc a.kseal | sha256sum")
        race({"kernelseal verify": verify, "zstd -dc | sha256sum": digest}, folder, arguments.rounds)
        packed = (folder / "a.kseal").stat().st_size
        print(f"{arguments.megabytes} MB in {files} files made a bundle of {packed / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
