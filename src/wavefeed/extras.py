"""Optional dependencies."""

import sys
from importlib import import_module
from typing import Any

from wavefeed.errors import WavefeedError


def require_torch(purpose: str) -> Any:
    try:
        return import_module("torch")
    except ModuleNotFoundError as error:
        raise WavefeedError(f"{purpose} needs PyTorch. Install it, or wavefeed with its `torch` extra.") from error


def is_tensor(value: object) -> bool:
    """Whether `value` is a PyTorch tensor, without importing PyTorch to find out."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))
