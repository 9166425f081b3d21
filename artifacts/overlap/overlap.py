"""Hides a 64 MiB device-to-host copy behind a row-chunked 4096 x 4096 float32 matmul, and prints the step times."""

import json
import statistics
import time
from collections.abc import Callable

import torch

SIZE = 4096
CHUNKS = 4
PAYLOAD_BYTES = 64 << 20
SAMPLED_ROWS = 64
BOUND = 1e-3
WARM_UP = 10
STEPS = 40


def random(*shape: int) -> torch.Tensor:
    return torch.rand(*shape, device="cuda") * 2 - 1


def milliseconds(step: Callable[[], None]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False
    a, b, payload = random(SIZE, SIZE), random(SIZE, SIZE), random(PAYLOAD_BYTES // 4)
    out = torch.empty_like(a)
    landed = torch.empty(payload.shape, pin_memory=True)
    side = torch.cuda.Stream()

    def compute() -> None:
        for rows, into in zip(a.chunk(CHUNKS), out.chunk(CHUNKS), strict=True):
            torch.mm(rows, b, out=into)

    def serial() -> None:
        compute()
        landed.copy_(payload, non_blocking=True)

    def overlapped() -> None:
        with torch.cuda.stream(side):
            landed.copy_(payload, non_blocking=True)
        compute()

    # The three take turns, so that a drifting clock moves them all alike.
    steps = {"compute_ms": compute, "serial_ms": serial, "overlapped_ms": overlapped}
    rounds = [{name: milliseconds(step) for name, step in steps.items()} for _ in range(WARM_UP + STEPS)][WARM_UP:]

    out.fill_(float("nan"))
    landed.zero_()
    milliseconds(overlapped)
    sampled = torch.randperm(SIZE)[:SAMPLED_ROWS]
    exact = a[sampled].cpu().double() @ b.cpu().double()
    checks = {
        "parity": (out - a @ b).abs().max().item() < BOUND,
        "float64_rows": (out[sampled].cpu().double() - exact).abs().max().item() < BOUND,
        "payload": torch.equal(landed, payload.cpu()),
    }
    results: dict[str, float | str] = {name: statistics.median(times[name] for times in rounds) for name in steps}
    results.update({name: "PASS" if passed else "FAIL" for name, passed in checks.items()})
    print("RESULT_JSON:", json.dumps(results))


if __name__ == "__main__":
    main()
