"""The stages that turn waveforms into features."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wavefeed.augment.chain import Step
from wavefeed.augment.masks import Mask
from wavefeed.dsp.rows import Rows
from wavefeed.features.extractor import Extractor
from wavefeed.features.kernel import Masks
from wavefeed.tasks.task import Job, Stage, effect_stage


def feature_stages(
    extractor: Extractor, steps: list[Step], width_for: Callable[[int], int], filled_frames: int
) -> list[Stage]:
    """Stages around the spectrogram effects `steps`. `width_for` gives the batch's width from its longest row's."""

    def width(frames: Rows) -> int:
        longest = int(frames.extents.max())
        return max(longest, width_for(longest))

    def fused(audio: Rows, job: Job) -> Rows:
        """Masks only zero whole bins or frames, so the kernel takes them along and no spectrogram is formed."""
        count, outline = len(audio.lengths), extractor.outline(audio)
        columns = width(outline)
        if not steps:
            return extractor.features(audio, columns)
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
        Stage("spectrogram", lambda audio, job: extractor.power(audio)),
        *map(effect_stage, steps),
        Stage("features", lambda power, job: extractor.filtered(power, width(power), filled_frames)),
    ]
