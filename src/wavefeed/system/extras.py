"""Optional dependencies."""

import sys
from importlib import import_module
from typing import Any

from wavefeed.errors import OptionError, WavefeedError


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = {"torch": "PyTorch"}.get(module, module.partition(".")[0])
        raise WavefeedError(f"{purpose} needs {package}. Install it, or wavefeed with its `{extra}` extra.") from error


def require_torch(purpose: str) -> Any:
    return require("torch", "torch", purpose)


def is_tensor(value: object) -> bool:
    """Whether `value` is a PyTorch tensor, without importing PyTorch to find out."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def torch_device(device: Any) -> Any:
    torch = require_torch(f"device={device!r}")
    try:
        target = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise OptionError(
            "device", f'{device!r}. Use None for NumPy, or "cpu" or "cuda" for tensors.', "Unknown"
        ) from error
    if target.type == "cuda":
        if (target.index or 0) >= torch.cuda.device_count():
            raise OptionError(
                f"device={device!r},", f'but PyTorch finds {torch.cuda.device_count()} GPU(s). Use "cpu".'
            )
        target = torch.device("cuda", torch.cuda.current_device() if target.index is None else target.index)
    return target
