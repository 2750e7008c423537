"""From the host to a device, without either waiting for the other.

PyTorch keeps a pinned block from reuse until the copy that reads it has finished, so none has to be tracked here.
"""

import contextlib
import functools
import gc
import itertools
import threading
import types
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from wavefeed.dsp.buffers import Buffers
from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import Spans, gather_shorts, summed

_STREAMS = 4
_NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64}
_NO_BATCHES = (str, type, types.ModuleType, types.FunctionType, types.MethodType)  # Code refers to the whole program.


def full_precision(device: Any) -> Any:
    """A context that turns the user's autocast off."""
    has_autocast = torch.amp.is_autocast_available(device.type)
    return torch.autocast(device.type, enabled=False) if has_autocast else contextlib.nullcontext()


def put(values: Any, device: Any, dtype: Any = None) -> Any:
    """A host array as a tensor. It may share the array's memory."""
    tensor = torch.from_numpy(np.require(values, dtype, ("C", "W")))
    if device.type == "cpu":  # `to` would give up the GIL for nothing.
        return tensor
    if device.type != "cuda":
        return storable(tensor, device).to(device)
    staged = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
    np.copyto(staged.numpy(), tensor.numpy())  # PyTorch's copy would start a team of threads from each of ours.
    return staged.to(device, non_blocking=True)


def storable(tensor: Any, device: Any) -> Any:
    """Apple's GPUs have no 64-bit floats."""
    return tensor.to(_NARROWER.get(tensor.dtype, tensor.dtype)) if device.type == "mps" else tensor


def resident(values: Any, device: Any) -> Any:
    """For tensors that all streams read from then on. This copy is waited for."""
    with torch.inference_mode(False):  # Or a table that was first needed in validation would be refused in training.
        return torch.from_numpy(np.array(values, order="C")).to(device)


def upload_spans(spans: Spans, channels: int, width: int, buffers: Buffers, device: Any) -> Any:
    """Rows × channels × `width`, with zeros after each span. 16-bit samples travel as they are, at half the size."""
    records = spans.records
    if not ((records["sample_bytes"] == 2) & (records["channels"] == channels)).all():
        return put(summed([spans], channels, 1, buffers, "upload").padded(width, 0.0).computed().values, device)
    shape = len(records), channels, width
    staged = torch.empty(shape, dtype=torch.int16, device="cpu", pin_memory=device.type == "cuda")
    gather_shorts(records, staged.numpy())
    return staged.to(device, non_blocking=True) * put(records["scale"], device)[:, None, None]


def within(values: Any, lengths: Any) -> Any:
    """Rows × 1 × time: true before each row's length."""
    return torch.arange(values.shape[2], device=values.device) < put(lengths, values.device)[:, None, None]


def zeroed(values: Any, lengths: Any) -> Any:
    return torch.where(within(values, lengths), values, 0)


def padded(rows: Rows, width: int, fill: float) -> Rows:
    """`Rows.padded` for tensors."""
    wide = torch.nn.functional.pad(rows.values, (0, width - rows.values.shape[2]))
    values = torch.where(within(wide, rows.extents), wide, fill).contiguous()
    return replace(rows, values=values, lengths=np.minimum(rows.lengths, width))


class SideStreams:
    """CUDA streams for the threads that make batches, so that their work overlaps with the training step."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._own = threading.local()
        # Threads come and go with the epochs, but PyTorch keeps freed memory for each stream, so these are reused.
        count = _STREAMS if device.type == "cuda" else 0
        self._streams = itertools.cycle([torch.cuda.Stream(device) for _ in range(count)])  # type: ignore[no-untyped-call]

    @contextlib.contextmanager
    def working(self) -> Iterator[Callable[[Any], None]]:
        """Gives what the consumer must call with the batch, on its own thread and stream, before using it."""
        if self._device.type != "cuda":
            yield lambda batch: None
            return
        if not hasattr(self._own, "stream"):
            self._own.stream = next(self._streams)
        done = torch.cuda.Event()  # type: ignore[no-untyped-call]

        def receive(batch: Any) -> None:
            consumer = torch.cuda.current_stream(self._device)
            consumer.wait_event(done)
            for tensor in tensors_in(batch):
                if tensor.is_cuda:
                    tensor.record_stream(consumer)  # Or its memory could be reused while the consumer still reads it.

        # A new thread starts on GPU 0, and would open a context there on leaving the stream.
        with torch.cuda.device(self._device), torch.cuda.stream(self._own.stream):
            yield receive
            done.record(self._own.stream)


def tensors_in(batch: Any) -> Iterator[Any]:
    """The tensors at any depth of containers and of objects' attributes, slots included."""
    unseen = [batch]
    seen = set[int]()
    while unseen:
        if isinstance(value := unseen.pop(), torch.Tensor):
            yield value
        elif not isinstance(value, _NO_BATCHES) and id(value) not in seen:
            seen.add(id(value))
            unseen += gc.get_referents(value)


@functools.cache
def side_streams(device: Any) -> SideStreams:
    return SideStreams(device)
