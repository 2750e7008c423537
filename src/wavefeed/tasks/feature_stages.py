"""The stages that turn waveforms into features."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wavefeed.augment.chain import Step
from wavefeed.augment.masks import Mask
from wavefeed.dsp.rows import Rows
from wavefeed.extras import is_tensor
from wavefeed.features.extractor import Extractor
from wavefeed.features.kernel import Masks
from wavefeed.tasks.task import Job, Stage, effect_stage

if TYPE_CHECKING:
    from wavefeed.features.on_device import DeviceExtractor


def feature_stages(
    extractor: Extractor, steps: list[Step], width_for: Callable[[int], int], filled_frames: int
) -> list[Stage]:
    """Stages around the spectrogram effects `steps`. `width_for` gives the batch's width from its longest row's."""

    def width(frames: Rows) -> int:
        longest = int(frames.extents.max())
        return max(longest, width_for(longest))

    def placed(rows: Rows) -> "Extractor | DeviceExtractor":
        if not is_tensor(rows.values):
            return extractor
        from wavefeed.features.on_device import extractor_on

        return extractor_on(extractor, rows.values.device)

    def fused(audio: Rows, job: Job) -> Rows:
        """Masks only zero whole bins or frames, so the kernel takes them along and no spectrogram is formed."""
        count, outline = len(audio.lengths), extractor.outline(audio)
        columns = width(outline)
        if not steps:
            return placed(audio).features(audio, columns)
        if is_tensor(audio.values):
            power = placed(audio).power(audio)
            for step in steps:
                power = effect_stage(step).run(power, job)
            return placed(power).filtered(power, columns, filled_frames)
        bins = replace(
            outline, values=np.ones((count, extractor.bins, 1), np.float32), lengths=np.ones(count, np.int64)
        )
        frames = replace(outline, values=np.ones((count, 1, columns), np.float32))
        for step in steps:
            assert isinstance(step.effect, Mask)
            drawn = step.draw(job.dice, outline)
            step.effect.apply(frames if step.effect.along_time else bins, drawn)
            job.note_draws(step, drawn, outline.rate)
        return extractor.features(audio, columns, Masks(bins.values[:, :, 0], frames.values[:, 0], outline.lengths))

    if all(isinstance(step.effect, Mask) for step in steps):
        return [Stage("features", fused)]
    return [
        Stage("spectrogram", lambda audio, job: placed(audio).power(audio)),
        *map(effect_stage, steps),
        Stage("features", lambda power, job: placed(power).filtered(power, width(power), filled_frames)),
    ]
