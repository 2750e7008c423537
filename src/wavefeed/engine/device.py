"""The stages' arithmetic in PyTorch."""

import functools
from dataclasses import replace
from typing import Any

import torch

from wavefeed.dsp.gpu import padded, put, upload_spans, zeroed
from wavefeed.dsp.rows import LEAST_VARIANCE, Rows
from wavefeed.effects.effect import Drawn, Effect
from wavefeed.effects.on_device import apply_on_device
from wavefeed.effects.on_device.batches import per_row, sounding
from wavefeed.engine.host import MIXTURE, Host, StemSums, Summand
from wavefeed.features.extractor import Extractor
from wavefeed.features.on_device import extractor_on
from wavefeed.system.extras import is_tensor
from wavefeed.system.gate import wait_for_room


class Device(Host):
    def __init__(self, device: Any) -> None:
        self._device = device
        self.suffix = f" on {device.type}"

    def uploaded(self, signal: Any, outline: Rows, width: int = 0) -> Rows:
        """Stored spans are summed into rows like `outline`, and at least `width` wide."""
        wait_for_room()
        if isinstance(signal, Rows):
            if is_tensor(signal.values):
                return signal
            return replace(signal, values=zeroed(put(signal.computed().values, self._device), signal.extents))
        shape = outline.values.shape[1], max(1, width, *(int(part.records["count"].max()) for part in signal))
        parts = (upload_spans(part, *shape, outline.buffers, self._device) for part in signal)
        return replace(outline, values=functools.reduce(torch.add, parts))

    def applied(self, effect: Effect, rows: Rows, drawn: Drawn) -> Rows:
        return apply_on_device(effect, rows, drawn)

    def extractor(self, extractor: Extractor) -> Any:
        return extractor_on(extractor, self._device)

    def padded(self, rows: Rows, width: int, fill: float) -> Rows:
        return padded(rows, width, fill)

    def finite_rows(self, rows: Rows) -> Any:
        return zeroed(rows.values, rows.extents).isfinite().flatten(1).all(1)

    def packed(self, rows: Rows) -> Any:
        return torch.cat([row[:, :length] for row, length in zip(rows.values, rows.lengths.tolist(), strict=True)], 1)

    def standardised(self, rows: Rows) -> Rows:
        counts = per_row(rows, rows.lengths.clip(1))
        centred = zeroed(rows.values - sounding(rows).sum(2, keepdim=True) / counts, rows.lengths)
        return replace(rows, values=centred * (centred.square().sum(2, keepdim=True) / counts + LEAST_VARIANCE).rsqrt())

    def mixed(self, stems: dict[str, list[Summand]], outline: Rows, width: int) -> StemSums:
        """For summands that start together."""

        def placed(part: Summand) -> Any:
            values = self.uploaded(part, outline, width)
            return (padded(values, width, 0.0) if isinstance(part, Rows) else values).values[..., :width].contiguous()

        out = {name: functools.reduce(torch.add, map(placed, parts)) for name, parts in stems.items()}
        total: Any = sum(out.values())
        return StemSums(out, replace(outline, values=out.get(MIXTURE, total)), total.isfinite().flatten(1).all(1))
