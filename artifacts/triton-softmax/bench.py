"""Holds a Triton softmax against PyTorch's, for its results and for its time."""

import kernelseal
import torch
from softmax import triton_softmax


def plain(x: torch.Tensor) -> torch.Tensor:
    return x.softmax(-1)


@kernelseal.bench(sweep={"cols": [4096]}, ranges={"cols": (1, 4096)})
def softmax(cols: int) -> kernelseal.Case:
    x = torch.randn(4096, cols, device="cuda")
    return kernelseal.Case(triton_softmax, x, reference=plain, baseline=plain, bytes=2 * x.nbytes)
