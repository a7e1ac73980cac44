"""Gives PyTorch's small integer tensors their true values on the simulated GPU.

No kernel runs there, and models compute shapes and indices in such tensors. Each operator still
runs as usual, and so allocates as usual. It is then repeated on the CPU, and the result is written
over its output. An integer result that depends on large or floating-point tensors (argmax, say)
becomes zero, unless those floats were just computed from integers, as in `ceil(lengths / 200)`.

The operators are caught at the dispatcher's BackendSelect key, which every thread passes.
"""

from __future__ import annotations

import collections
import ctypes
import functools
import os
import re
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch  # type: ignore[import-not-found]

Key = torch._C.DispatchKey
MOST_ELEMENTS, MOST_FLOATS = 1 << 20, 1024
# Quantised weights are large matrices of integers, and a mixture of experts repacks thousands. So
# are some engines' tables of pages, which is why an engine has to ask for this.
SKIPS_MATRICES = "SIM_SKIP_MATRICES" in os.environ
INTEGERS = {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
BELOW = torch._C._dispatch_keyset_full_after(Key.BackendSelect)
ON_CPU = torch._C.DispatchKeySet(Key.CPU)
DIVIDERS = {"div", "ceil", "floor", "round"}
# These compute nothing, or only floats.
LEFT_ALONE = re.compile(
    r"empty|resize|^set_|view|as_strided|unfold|_reshape|record_stream|_local_scalar|is_set_to|"
    r"conv|norm|attention|softmax|mm|mv$|elu|silu|sigmoid|sin|cos|tan|exp|log(?!ical)|sqrt|erf|"
    r"backward|loss|linalg|fft|upsample|pool|special|foreach|fused|sparse|nested|quant|cudnn|amp_|"
    r"dropout|uniform|_pad\dd|grid_sampler|assert|segment|rnn|lstm|gru|gamma|embedding"
)
# Their callers pass a number as a tensor on the GPU, which cannot be handed to Python.
INNER_FORMS = {"pow.Tensor_Tensor_out", "isin.Tensor_Tensor_out"}

# The last floating-point results that have true values, by their memory.
_quotients: collections.deque[weakref.ref[Any]] = collections.deque(maxlen=4)
_library = torch.library.Library("aten", "IMPL")


class Unknown(Exception):
    """An argument has no true value."""


def _is_small_integer(tensor: Any) -> bool:
    if tensor.dtype not in INTEGERS or tensor.numel() > MOST_ELEMENTS:
        return False
    is_packed = tensor.dtype in (torch.int32, torch.uint8) and tensor.numel() > 1 << 16
    return not (SKIPS_MATRICES and is_packed and tensor.dim() > 1 and min(tensor.shape[-2:]) >= 32)


def _host_view(tensor: Any) -> Any:
    """Simulated device memory is host memory. The view does not keep the tensor alive."""
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    count = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))
    memory = (ctypes.c_char * (count * tensor.element_size())).from_address(tensor.data_ptr())
    return torch.frombuffer(memory, dtype=tensor.dtype).as_strided(tensor.shape, tensor.stride())


def _on_host(value: Any, is_written: bool) -> Any:
    if isinstance(value, (list, tuple)):
        return [_on_host(each, is_written) for each in value]
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if isinstance(value, torch.Generator):
        return None
    if not isinstance(value, torch.Tensor):
        return value
    if value.is_cuda:
        is_quotient = any(each() is value.untyped_storage() for each in _quotients)
        if not (is_quotient or _is_small_integer(value)):
            raise Unknown
        value = _host_view(value)
    return value.clone() if is_written else value


class Operator:
    def __init__(self, name: str) -> None:
        self.name, _, self.overload = name.partition(".")

    @functools.cached_property
    def call(self) -> Any:
        return getattr(getattr(torch.ops.aten, self.name), self.overload or "default")

    @functools.cached_property
    def written(self) -> set[object]:
        """The positions and names of the arguments that it changes."""
        parameters = enumerate(self.call._schema.arguments)
        changed = [(i, p.name) for i, p in parameters if p.alias_info and p.alias_info.is_write]
        return {key for pair in changed for key in pair}

    @functools.cached_property
    def tensor_places(self) -> list[int]:
        return [i for i, p in enumerate(self.call._schema.arguments) if str(p.type) == "Tensor"]

    @functools.cached_property
    def takes_numbers(self) -> set[Any]:
        """The keys for which it takes a number in place of a tensor, as the dispatcher gives it."""
        if not torch._C._should_allow_numbers_as_tensors(self.name):
            return set()
        return set(filter(self.call.has_kernel_for_dispatch_key, (Key.CPU, Key.CUDA, Key.Meta)))

    def run(self, keys: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        for i in self.tensor_places:
            if i < len(arguments) and isinstance(arguments[i], (int, float, complex)):
                if keys.highestPriorityTypeId() in self.takes_numbers:
                    return self.call._op_dk(keys.highestPriorityTypeId(), *arguments, **keywords)
                number = torch.tensor(arguments[i], device="cpu")
                arguments = (*arguments[:i], number, *arguments[i + 1 :])
        return self.call.redispatch(keys, *arguments, **keywords)

    def prepare(self, arguments: Any, keywords: dict[str, Any]) -> Callable[[], Any] | None:
        """Returns the same call on the CPU, if its arguments have true values."""
        try:
            given = [_on_host(value, i in self.written) for i, value in enumerate(arguments)]
            named = {name: _on_host(keywords[name], name in self.written) for name in keywords}
        except Unknown:
            return None
        return lambda: self.run(ON_CPU, tuple(given), named)

    def mend(self, result: Any, repeat: Callable[[], Any] | None) -> None:
        outputs = result if isinstance(result, tuple) else (result,)
        truths: tuple[Any, ...] | None = None
        for i, output in enumerate(outputs):
            if not isinstance(output, torch.Tensor) or not output.is_cuda:
                continue
            is_quotient = repeat and self.name in DIVIDERS and output.numel() <= MOST_FLOATS
            if not (is_quotient or _is_small_integer(output)):
                continue
            truths = _results(repeat) if truths is None else truths
            if truths:
                _host_view(output).copy_(truths[i])
            else:
                _host_view(output).zero_()
            if truths and output.is_floating_point():
                _quotients.append(weakref.ref(output.untyped_storage()))

    def __call__(self, keys: Any, *arguments: Any, **keywords: Any) -> Any:
        keys &= BELOW
        if keys.highestPriorityTypeId() != Key.CUDA:
            return self.run(keys, arguments, keywords)
        if self.name in COUNTERS and self.overload in ("", "default"):
            return COUNTERS[self.name](*arguments, **keywords)
        repeat = self.prepare(arguments, keywords)
        result = self.run(keys, arguments, keywords)
        self.mend(result, repeat)
        return result


def _results(repeat: Callable[[], Any] | None) -> tuple[Any, ...]:
    """Returns none if the CPU cannot give them."""
    try:
        result = repeat() if repeat else ()
    except (RuntimeError, IndexError):
        return ()
    return result if isinstance(result, tuple) else (result,)


def _nonzero(tensor: Any) -> Any:
    """A large mask that only repeats a small one (by `expand`) still gets the true length."""
    if _is_small_integer(tensor):
        return _host_view(tensor).nonzero().to(tensor.device)
    distinct = tensor[tuple(slice(None if step else 1) for step in tensor.stride())]
    length = 0
    if _is_small_integer(distinct) and distinct.numel():
        length = len(_host_view(distinct).nonzero()) * (tensor.numel() // distinct.numel())
    return tensor.new_empty((length, tensor.dim()), dtype=torch.int64)


def _counted_on_host(operator: Any) -> Callable[..., Any]:
    def count(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
        results = operator(_host_view(tensor), *arguments, **keywords)
        return tuple(result.to(tensor.device) for result in results)

    return count


# The real ones read their output's length back from a kernel, too early to be mended.
COUNTERS: dict[str, Callable[..., Any]] = {
    "nonzero": _nonzero,
    "unique_consecutive": _counted_on_host(torch.ops.aten.unique_consecutive.default),
    "_unique2": _counted_on_host(torch.ops.aten._unique2.default),
}


def _empty(size: Any, *, memory_format: Any = None, **options: Any) -> Any:
    """A Triton kernel would fill it, with token ids perhaps."""
    strides = torch.empty(size, device="meta", memory_format=memory_format).stride()
    tensor = torch.ops.aten.empty_strided.default._op_dk(Key.CUDA, size, strides, **options)
    if _is_small_integer(tensor):
        _host_view(tensor).zero_()
    return tensor


def _copy_each(targets: Any, sources: Any, non_blocking: bool = False) -> None:
    """The real one is one kernel for them all. Engines fill their input buffers with it."""
    for target, source in zip(targets, sources):
        target.copy_(source, non_blocking)


def _unobserved(function: Callable[..., Any]) -> Callable[..., Any]:
    """A program's own modes and subclasses must not take these calls for its own."""

    def kernel(*arguments: Any, **keywords: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return function(*arguments, **keywords)

    compiler = torch._C._dynamo.eval_frame
    if hasattr(compiler, "skip_code"):
        compiler.skip_code(kernel.__code__)
    return kernel


def install() -> None:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for full_name in [
        *torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"),
        "aten::copy_",
    ]:
        space, _, name = full_name.partition("::")
        is_wanted = space == "aten" and not LEFT_ALONE.search(name.partition(".")[0])
        if is_wanted and name not in INNER_FORMS and not has_kernel(full_name, "BackendSelect"):
            _library.impl(name, _unobserved(Operator(name)), "BackendSelect", with_keyset=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about replacing a kernel
        _library.impl("empty.memory_format", _unobserved(_empty), "CUDA")
        _library.impl("_foreach_copy_", _unobserved(_copy_each), "CUDA")
