"""Times `kernelseal diff` of 10,000 numbers with 5,000 samples each beside a tenth of that."""

import argparse
import random
import tempfile
from pathlib import Path

from timing import Command, race

RUNS = 5
SAMPLES_PER_RUN = 1000


def write_results(path: Path, numbers: int) -> None:
    chance = random.Random(path.name)
    samples = [f"{chance.gauss(200, 2):.3f}" for _ in range(100 * SAMPLES_PER_RUN)]
    with path.open("w") as file:
        file.write('{"schema": "kernelseal.results/1", "numbers": [')
        for number in range(numbers):
            starts = [chance.randrange(len(samples) - SAMPLES_PER_RUN) for _ in range(RUNS)]
            runs = ",".join(f"[{','.join(samples[start : start + SAMPLES_PER_RUN])}]" for start in starts)
            file.write(f'{"," if number else ""}\n{{"name": "k{number}", "unit": "us", "runs": [{runs}]}}')
        file.write("]}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernelseal", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        commands: dict[str, Command] = {}
        for numbers in (10_000, 1000):
            files = [Path(scratch, f"{side}-{numbers}.json") for side in ("original", "rerun")]
            for file in files:
                write_results(file, numbers)
            commands[f"{numbers:,} numbers"] = [arguments.kernelseal.resolve(), "diff", *files]
        race(commands, Path(scratch), arguments.rounds)


if __name__ == "__main__":
    main()
