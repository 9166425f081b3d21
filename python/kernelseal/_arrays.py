"""The few things that kernelseal does to arrays, whichever library made them.

PyTorch's and NumPy's are used as they are. Any other is seen through DLPack as one of those.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import importlib
import re
import sys
from operator import attrgetter
from typing import Any, Callable, ContextManager, Iterator

DLPACK_CUDA = (2, 13)
# An array is judged by this many of its elements at most, spread evenly, and by its last ones.
MOST_JUDGED = 1 << 21
# An answer that is wanted at once goes by this many.
FEW_JUDGED = 1 << 17
TAIL = 1 << 12
# kernelseal's name for each type of float, from the finest to the coarsest.
FLOATS = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
}
# These hold plain values, and can be changed in place.
CONTAINERS = (list, set, bytearray, collections.deque)
# PyTorch has no arithmetic for these types, whose elements are less than a byte.
PACKED = r"float4_|bits|u?int[1-7]$"


def leaves(tree: Any) -> list[Any]:
    """The values inside tuples, lists and dictionaries. A list of plain numbers is one value."""
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: mapped(change, value) for key, value in tree.items()}
    if isinstance(tree, (tuple, list)) and any(is_array(it) or isinstance(it, (tuple, list, dict)) for it in tree[:64]):
        parts = [mapped(change, part) for part in tree]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    return change(tree)


def opened(result: Any) -> Any:
    """A result with each dictionary in the order of its keys, and each plain object as one of its fields."""

    def is_plain(value: Any) -> bool:
        return is_array(value) or isinstance(value, (type(None), int, float, str, tuple, list, dict))

    def open_one(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: opened(value[key]) for key in sorted(value, key=str)}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return opened({it.name: getattr(value, it.name) for it in dataclasses.fields(value)})
        if isinstance(value, collections.deque):
            return opened(list(value))
        # One that has `__array__` may compute it later, and is refused as such.
        is_an_object = not is_array(value) and not callable(value) and not hasattr(value, "__array__")
        fields = getattr(value, "__dict__", None) if is_an_object and not is_plain(value) else None
        return opened(fields) if fields and all(map(is_plain, fields.values())) else value

    if isinstance(result, (tuple, list)) and not all(isinstance(it, (int, float, str)) for it in result[:64]):
        return [opened(it) for it in result]
    return open_one(result)


def arrays(tree: Any) -> list[Any]:
    return [view(leaf) for leaf in leaves(tree) if is_array(leaf)]


def containers(values: Any) -> Iterator[Any]:
    """The `CONTAINERS` among these values and inside them. One that starts with plain values is taken to hold no more."""
    for value in values:
        if isinstance(value, CONTAINERS):
            yield value
        if isinstance(value, dict):
            yield from containers(value.values())
        elif isinstance(value, (tuple, list)) and any(isinstance(it, (tuple, dict, *CONTAINERS)) for it in value[:64]):
            yield from containers(value)


def placed(arguments: Any) -> list[tuple[int, Any]]:
    """Each array among these arguments, with its argument's place."""
    found = [(place, leaf) for place, argument in enumerate(arguments) for leaf in leaves(argument)]
    return [(place, leaf) for place, leaf in found if is_array(leaf) and not is_scalar(leaf)]


def is_array(value: Any) -> bool:
    # A 2:4 sparse tensor can be multiplied and little else, so it is passed on like any other object.
    if type(value).__name__.startswith("SparseSemiStructured"):
        return False
    return hasattr(value, "__dlpack__") or (hasattr(value, "__array_interface__") and hasattr(value, "fill"))


def is_torch(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def is_numpy(array: Any) -> bool:
    return "numpy" in sys.modules and isinstance(array, (sys.modules["numpy"].ndarray, sys.modules["numpy"].generic))


def on_gpu(array: Any) -> bool:
    if is_torch(array):
        return bool(array.is_cuda)
    return not is_numpy(array) and array.__dlpack_device__()[0] in DLPACK_CUDA


def is_scalar(array: Any) -> bool:
    return "numpy" in sys.modules and isinstance(array, sys.modules["numpy"].generic)


def is_lazy(array: Any) -> bool:
    """JAX's arrays may still be in the making. They are never written again, and have no strides."""
    return hasattr(array, "block_until_ready")


def is_sparse(array: Any) -> bool:
    return is_torch(array) and "sparse" in str(array.layout)


def is_packed(array: Any) -> bool:
    return is_torch(array) and bool(re.match(PACKED, type_of(array)))


def is_read_only(array: Any) -> bool:
    return is_lazy(array) or (is_numpy(array) and not array.flags.writeable)


def is_complex(array: Any) -> bool:
    return type_of(array).startswith("complex")


def view(array: Any) -> Any:
    """The same memory, as PyTorch or NumPy sees it.

    A complex number is seen as two floats, a packed type as bytes, and a sparse tensor as the values that it stores.
    """
    if is_sparse(array):
        seen = array.detach()._values() if array.is_sparse else array.detach().values()
    elif is_packed(array):
        seen = array.detach().view(sys.modules["torch"].uint8)
    elif is_torch(array):
        seen = array.detach()
    elif on_gpu(array):
        seen = importlib.import_module("torch").from_dlpack(array)
    else:
        numpy = importlib.import_module("numpy")
        seen = numpy.asarray(array) if hasattr(array, "__array__") else numpy.from_dlpack(array)
    if not is_complex(seen):
        return seen
    return (
        sys.modules["torch"].view_as_real(seen.resolve_conj())
        if is_torch(seen)
        else seen[..., None].view(seen.real.dtype)
    )


def like(original: Any, array: Any) -> Any:
    """A view's result, in the library that `original` is from."""
    if is_complex(original):
        real, imaginary = array[..., 0], array[..., 1]
        array = sys.modules["torch"].complex(real, imaginary) if is_torch(array) else real + 1j * imaginary
    if is_sparse(original):
        return sparse_like(original, array)
    if is_packed(original):
        return array.view(original.dtype)
    if is_torch(original) or is_numpy(original):
        return array
    if is_lazy(original) and is_numpy(array):
        return sys.modules["jax"].device_put(array, original.sharding)
    library = "jax.dlpack" if is_lazy(original) else type(original).__module__.partition(".")[0]
    return importlib.import_module(library).from_dlpack(array.contiguous() if is_lazy(original) else array)


def sparse_like(original: Any, values: Any) -> Any:
    torch = sys.modules["torch"]
    if original.is_sparse:
        return torch.sparse_coo_tensor(original._indices(), values, original.shape)._coalesced_(original.is_coalesced())
    if original.layout in (torch.sparse_csr, torch.sparse_bsr):
        indices = original.crow_indices(), original.col_indices()
    else:
        indices = original.ccol_indices(), original.row_indices()
    return torch.sparse_compressed_tensor(*indices, values, original.shape, layout=original.layout)


def library(array: Any) -> Any:
    """PyTorch or NumPy, whose functions of one name do the same."""
    return sys.modules["torch" if is_torch(array) else "numpy"]


def type_of(array: Any) -> str:
    return str(array.dtype).replace("torch.", "")


def is_float(array: Any) -> bool:
    return type_of(array) in FLOATS


def size(array: Any) -> int:
    return int(array.numel() if is_torch(array) else array.size)


def describe(array: Any) -> str:
    return f"{type_of(array)}[{','.join(map(str, array.shape))}]"


def copy(array: Any) -> Any:
    return array.clone() if is_torch(array) else array.copy()


def on_host(array: Any, name: str) -> Any:
    """A copy in NumPy, in the type of that name."""
    return cast(array.cpu(), name).numpy() if is_torch(array) else cast(array, name)


def in_numpy(array: Any) -> Any:
    """A copy that does not block goes to pinned memory, which PyTorch uses again and the GPU fills far sooner."""
    if not is_torch(array):
        return array
    if not array.is_cuda:
        return array.cpu().numpy()
    copied = array.to("cpu", non_blocking=True)
    sys.modules["torch"].cuda.current_stream(array.device).synchronize()
    return copied.numpy()


def writing(tensor: Any) -> ContextManager[Any]:
    """A tensor that was made under `inference_mode` can be written only there."""
    return sys.modules["torch"].inference_mode() if tensor.is_inference() else contextlib.nullcontext()


def assign(array: Any, values: Any) -> None:
    if is_torch(array):
        with writing(array):
            array.copy_(values)
    elif array.flags.writeable:
        array[...] = values


def refill(container: Any, values: Any) -> None:
    """Does for one of the `CONTAINERS` what `assign` does for an array."""
    if isinstance(container, (list, bytearray)):
        container[:] = values
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(values)


def fill_with_nan(array: Any) -> None:
    if is_torch(array):
        with writing(array):
            array.fill_(float("nan"))
    else:
        assign(array, float("nan"))


def cast(array: Any, name: str, copy: bool = True) -> Any:
    if is_torch(array):
        return array.to(getattr(sys.modules["torch"], name), copy=copy)
    return sys.modules["numpy"].asarray(array).astype(name, copy=copy)


def without_repeats(array: Any) -> Any:
    """The part of an expanded array that has memory of its own."""
    steps = array.stride() if is_torch(array) else array.strides
    return array[(*(slice(None) if step else slice(0, 1) for step in steps), ...)]


def overlap(first: Any, second: Any) -> bool:
    if is_torch(first) and is_torch(second):
        return bool(first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr())
    return is_numpy(first) and is_numpy(second) and bool(sys.modules["numpy"].may_share_memory(first, second))


def is_same(first: Any, second: Any) -> bool:
    """Whether two values are one, or are views of the whole of one array."""

    def extent(array: Any) -> tuple[int, int]:
        return array.data_ptr() if is_torch(array) else array.ctypes.data, size(array)

    return first is second or (is_array(first) and is_array(second) and extent(view(first)) == extent(view(second)))


def lie_alike(first: Any, second: Any) -> bool:
    """Whether two arrays of one shape and type can stand for each other."""
    if is_torch(first) and is_torch(second):
        return all(key(first) == key(second) for key in (lambda it: it.stride(), attrgetter("device", "requires_grad")))
    return is_numpy(first) and is_numpy(second) and bool(first.strides == second.strides)


def is_constant(array: Any) -> bool:
    return not size(array) or bool((array == array[(0,) * array.ndim]).all())


def is_nan(array: Any) -> Any:
    return array != array  # noqa: PLR0124


def equal(first: Any, second: Any) -> bool:
    """Here a NaN equals a NaN."""
    return bool(first.shape == second.shape and ((first == second) | (is_nan(first) & is_nan(second))).all())


def tiled(array: Any, block: Any, name: str) -> Any:
    """A NumPy block in the type of that name, repeated to an array's shape on its device."""
    if not is_torch(array):
        return sys.modules["numpy"].resize(block.astype(name), array.shape)
    values = cast(sys.modules["torch"].from_numpy(block), name).to(array.device)
    return values.repeat(-(-size(array) // len(block)))[: size(array)].reshape(array.shape)


def strided(array: Any) -> Any:
    """The same values, in every other element of a larger array whose gaps hold NaN."""
    shape = (*array.shape[:-1], 2 * array.shape[-1])
    wide = array.new_empty(shape) if is_torch(array) else sys.modules["numpy"].empty(shape, array.dtype)
    wide[...] = float("nan")
    assign(wide[..., ::2], array)
    return wide[..., ::2]


class Sample:
    """The elements of an array that are judged, in float64. The array itself can then be let go.

    They stay on the array's device until kernelseal asks for them.
    """

    def __init__(self, array: Any) -> None:
        self.dtype, self.shape, self.size = type_of(array), tuple(array.shape), size(array)
        # An odd step meets every column of a matrix whose width is a power of two.
        self.step = (self.size // MOST_JUDGED) | 1
        self.tail = self.size - TAIL if self.step > 1 else self.size
        flat = array.reshape(-1)
        parts = [flat[:: self.step], flat[self.tail :]]
        wide = [cast(part, "float64", copy=False) for part in parts]
        self.values = (library(array).cat if is_torch(array) else library(array).concatenate)(wide)
        if on_gpu(array):
            # JAX would use the memory again on a stream of its own.
            library(array).cuda.current_stream(array.device).synchronize()


def agree(first: Any, second: Any) -> bool:
    """Whether two results, each a sample or a plain value, are equal."""
    if isinstance(first, Sample) and isinstance(second, Sample):
        return equal(first.values, second.values)
    return bool(first == second)
