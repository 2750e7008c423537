"""Trainers move tensors to their devices, but not NumPy arrays."""

from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from wavefeed.dsp.gpu import storable


def as_tensors(batch: Any, device: Any) -> Any:
    """The batch with a tensor for each array of numbers, of a type that the device has. They share their memory."""
    batch = tree_map_only(np.ndarray, _tensor, batch)
    return tree_map_only(torch.Tensor, lambda each: storable(each, device), batch)


def _tensor(values: Any) -> Any:
    return torch.from_numpy(np.require(values, None, ("C", "W"))) if values.dtype.kind in "biufc" else values
