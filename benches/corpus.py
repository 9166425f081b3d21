"""Tabulates the oracle's JSON reports on the corpus: the one of `--allclose`, then one for each seed."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

Bench = dict[str, Any]


def benches(report: Path) -> dict[str, Bench]:
    return {bench["bench"]: bench for bench in json.loads(report.read_text())["benches"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("allclose", type=Path)
    parser.add_argument("seeds", type=Path, nargs="+")
    arguments = parser.parse_args()
    baseline, rounds = benches(arguments.allclose), [benches(report) for report in arguments.seeds]

    print(f"| Kernel | One-shape `allclose` | Seeds of {len(rounds)} that flag it | Seconds a seed |")
    print("|---|---|--:|--:|")
    wrong, seconds = 0, []
    for name, plain in baseline.items():
        flagged = sum(not judged[name]["passed"] for judged in rounds)
        own = [judged[name]["seconds"] for judged in rounds]
        print(f"| {name} | {'passes' if plain['passed'] else 'fails'} | {flagged} | {statistics.median(own):.1f} |")
        wrong += len(rounds) - flagged if name.startswith("bug-") else flagged
        seconds += own
    slipped = [plain["passed"] for name, plain in baseline.items() if name.startswith("bug-")]
    print(f"\n{wrong} of {len(seconds)} verdicts are wrong. {sum(slipped)} of {len(slipped)} bugs pass allclose.")
    print(f"A kernel and seed took {statistics.median(seconds):.1f} s at the median, and {max(seconds):.1f} s at most.")
    raise SystemExit(wrong > 0)


if __name__ == "__main__":
    main()
