"""Choosing between the host and the device."""

from collections.abc import Sequence
from typing import Any

from wavefeed.effects.chain import Step
from wavefeed.engine.host import HOST, Host


def suit_device(steps: Sequence[Step], rate: float) -> bool:
    from wavefeed.effects.on_device import suits_device  # It imports PyTorch.

    return all(suits_device(effect, rate) for effect, _ in steps)


def backend_for(device: Any, steps: Sequence[Step], rate: float) -> Host:
    from wavefeed.engine.device import Device  # Likewise.

    return Device(device) if suit_device(steps, rate) else HOST
