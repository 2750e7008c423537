"""The stages that turn waveforms into features."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wavefeed.augment.chain import Step
from wavefeed.augment.masks import Mask
from wavefeed.dsp.rows import Rows
from wavefeed.features.extractor import Extractor
from wavefeed.tasks.task import Job, Stage, effect_stage


def feature_stages(extractor: Extractor, steps: list[Step], width_for: Callable[[int], int]) -> list[Stage]:
    """Stages around the spectrogram effects `steps`. `width_for` gives the batch's width from its longest row's."""

    def width(frames: Rows) -> int:
        longest = int(frames.extents.max())
        return max(longest, width_for(longest))

    def fused(audio: Rows, job: Job) -> Rows:
        """Masks only zero whole bins or frames, so the kernel takes them along and no spectrogram is formed."""
        count = len(audio.lengths)
        outline = extractor.framed(audio, np.empty((count, extractor.bins, 0), np.float32))
        columns = width(outline)
        if not steps:
            return extractor.log_mel(audio, columns)
        bins = replace(
            outline, values=np.ones((count, extractor.bins, 1), np.float32), lengths=np.ones(count, np.int64)
        )
        frames = replace(outline, values=np.ones((count, 1, columns), np.float32))
        for step in steps:
            assert isinstance(step.effect, Mask)
            drawn = step.draw(job.dice, outline)
            step.effect.apply(frames if step.effect.along_time else bins, drawn)
            job.note_draws(step, drawn, outline.rate)
        return extractor.log_mel(audio, columns, (bins.values[:, :, 0], frames.values[:, 0]))

    if all(isinstance(step.effect, Mask) for step in steps):
        return [Stage("features", fused)]
    return [
        Stage("spectrogram", lambda audio, job: extractor.power(audio)),
        *map(effect_stage, steps),
        Stage("features", lambda power, job: extractor.filtered(power, width(power))),
    ]
