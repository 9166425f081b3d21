"""Times a manifest's kernels with nvbench: under_nvbench.py MANIFEST CUBIN [NVBENCH OPTION...]

It calls the driver through ctypes, so that no array library's start-up counts against nvbench.
"""

import ctypes
import importlib
import struct
import sys
import tomllib
from collections.abc import Callable
from ctypes import addressof, byref, c_float, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

DRIVER = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    if code := getattr(DRIVER, name)(*arguments):
        raise RuntimeError(f"{name} failed with CUDA error {code}")


def allocate(buffer: dict[str, Any]) -> c_uint64:
    address = c_uint64()
    (bits,) = struct.unpack("I", struct.pack("f", buffer.get("fill", 0)))
    call("cuMemAlloc_v2", byref(address), c_size_t(4 * buffer["len"]))
    call("cuMemsetD32_v2", address, c_uint32(bits), c_size_t(buffer["len"]))
    return address


def benchmark(bench: dict[str, Any], cubin: bytes) -> Callable[[Any], None]:
    (launch,) = bench["launch"]
    sizes = [size for key in ("grid", "block") for size in [*launch[key], 1, 1][:3]]

    def measure(state: Any) -> None:
        device, context, module, kernel = c_int(), c_void_p(), c_void_p(), c_void_p()
        call("cuInit", 0)
        call("cuDeviceGet", byref(device), state.get_device())
        call("cuDevicePrimaryCtxRetain", byref(context), device)
        call("cuCtxSetCurrent", context)
        call("cuModuleLoadData", byref(module), cubin)
        call("cuModuleGetFunction", byref(kernel), module, launch["kernel"].encode())
        buffers = {name: allocate(buffer) for name, buffer in bench["buffers"].items()}
        call("cuCtxSynchronize")
        values = [
            buffers[value] if isinstance(value, str) else c_int(value) if isinstance(value, int) else c_float(value)
            for value in launch["args"]
        ]
        pointers = (c_void_p * len(values))(*map(addressof, values))
        state.exec(
            lambda on: call("cuLaunchKernel", kernel, *sizes, 0, c_void_p(on.get_stream().addressof()), pointers, None)
        )

    return measure


def main() -> None:
    nvbench = importlib.import_module("cuda.bench")
    manifest, cubin, *options = sys.argv[1:]
    for bench in tomllib.loads(Path(manifest).read_text())["bench"]:
        nvbench.register(benchmark(bench, Path(cubin).read_bytes())).set_name(bench["name"])
    nvbench.run_all_benchmarks([sys.argv[0], *options])


if __name__ == "__main__":
    main()
