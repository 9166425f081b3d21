"""A softmax over rows, with one Triton program for each row."""

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def softmax_kernel(x: tl.tensor, y: tl.tensor, cols: int, BLOCK: tl.constexpr) -> None:
    at = tl.arange(0, BLOCK)
    start, inside = tl.program_id(0) * cols, at < cols
    row = tl.load(x + start + at, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + start + at, weights / tl.sum(weights, 0), mask=inside)


def triton_softmax(x: torch.Tensor) -> torch.Tensor:
    x = x.contiguous()
    y, (rows, cols) = torch.empty_like(x), x.shape
    softmax_kernel[(rows,)](x, y, cols, BLOCK=max(1024, triton.next_power_of_2(cols)), num_warps=8)
    return y
