"""Spans to stems and their sum, in PyTorch."""

import functools
from typing import Any

import torch

from wavefeed.dsp.rows import Rows
from wavefeed.dsp.spans import Spans
from wavefeed.gpu.transfers import padded, upload_spans


def summed(parts: list[Spans | Rows], channels: int, width: int, device: Any) -> Any:
    """Rows × channels × `width`. Spans may not be longer."""
    tensors = (
        upload_spans(part, channels, width, device) if isinstance(part, Spans) else padded(part, width, 0.0).values
        for part in parts
    )
    return functools.reduce(torch.add, tensors)
