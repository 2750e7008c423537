"""Versions of one example, side by side on one scale."""

import math
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.features.features import Features
from wavefeed.media.midi.timing import window_of
from wavefeed.pipeline.clip_pipeline import ClipPipeline
from wavefeed.pipeline.job import Batch
from wavefeed.pipeline.pipeline import Pipeline
from wavefeed.system.markup import tag
from wavefeed.tasks.mixtures import MixturesPipeline
from wavefeed.tasks.notes import NotesPipeline
from wavefeed.tools.preview import figures
from wavefeed.tools.preview.overlays import Overlay, drawn_over, overlay_of

_MOST_SECONDS = 30


class Sound(NamedTuple):
    """`picture` is bins × frames. Stored features have no `samples`."""

    label: str
    seconds: float
    samples: Floats | None
    rate: int
    picture: Floats
    overlay: Overlay | None = None


def panels(pipeline: Pipeline, versions: dict[str, Batch], row: int) -> list[Element]:
    """A line of figures for each signal of the example, with a figure for each version."""
    if isinstance(pipeline, NotesPipeline):
        return [_rolls(versions, row)]
    if isinstance(pipeline, MixturesPipeline):
        rate = int(pipeline.chooser.source.rate)
        lines = [
            [_sound(f"{stem}, {label}", _unpadded(batch, stem, row), rate) for label, batch in versions.items()]
            for stem in ("mixture", *pipeline.stems)
        ]
        overlays = (overlay_of(pipeline.timed, batch, (row,)) for batch in versions.values())
        lines[0] = [sound._replace(overlay=overlay) for sound, overlay in zip(lines[0], overlays, strict=True)]
    else:
        assert isinstance(pipeline, ClipPipeline)
        views = pipeline.sizes.options.views
        places = {f"view {view}, ": (row, view) for view in range(views)} if views > 1 else {"": (row,)}
        lines = [
            [
                _clip(pipeline, name + label, batch, place)._replace(overlay=overlay_of(pipeline.timed, batch, place))
                for label, batch in versions.items()
            ]
            for name, place in places.items()
        ]
    sounds = [sound for line in lines for sound in line]
    # The first version sets the colours, since a mask of zeros would wash them out.
    low, high = np.percentile(np.concatenate([line[0].picture.ravel() for line in lines]), [1, 99.9]).tolist()
    seconds = min(_MOST_SECONDS, max(sound.seconds for sound in sounds))
    return [tag("div", *(_figure(sound, low, high, seconds) for sound in line), class_="line") for line in lines]


def _unpadded(batch: Batch, key: str, row: int | tuple[int, ...]) -> Floats:
    """A row's audio as channels × samples."""
    return np.atleast_2d(batch[key][row][..., : batch["audio_lengths"][row]])


def _sound(label: str, samples: Floats, rate: int) -> Sound:
    shown = samples[:, : _MOST_SECONDS * rate]
    n_fft = 1 << round(math.log2(max(rate / 20, 256)))
    features = Features(rate=rate, n_fft=n_fft, hop=n_fft // 4, mels=min(80, n_fft // 8))
    picture = features(np.pad(np.nan_to_num(shown.mean(axis=0)), (0, max(0, n_fft - shown.shape[1]))))
    return Sound(label, samples.shape[1] / rate, shown, rate, picture)


def _clip(pipeline: ClipPipeline, label: str, batch: Batch, row: tuple[int, ...]) -> Sound:
    rate = int(pipeline.sizes.source.rate)
    if pipeline.features is None:
        return _sound(label, _unpadded(batch, "audio", row), rate)
    frames, frame_rate = max(1, batch["feature_lengths"][row]), pipeline.features.rate / pipeline.features.hop
    picture = batch["features"][row][..., : min(frames, round(_MOST_SECONDS * frame_rate))]
    picture = picture.mean(axis=0) if picture.ndim == 3 else picture
    if pipeline.features.log is None and pipeline.features.normalize is None:
        picture = np.log(np.maximum(picture, 1e-5))
    samples = _unpadded(batch, "audio", row)[:, : _MOST_SECONDS * rate] if "audio" in batch else None
    return Sound(label, frames / frame_rate, samples, rate, picture)


def _figure(sound: Sound, low: float, high: float, line_seconds: float) -> Element:
    remarks = [f"{sound.seconds:.1f} s"]
    if sound.seconds > _MOST_SECONDS:
        remarks.append(f"the first {_MOST_SECONDS} are shown")
    audio = None
    if sound.samples is not None:
        if (peak := float(np.abs(sound.samples).max(initial=1))) > 1:
            remarks.append(f"peaks {20 * math.log10(peak):.1f} dB over full scale, so it plays that much softer")
        audio = figures.player(sound.samples / peak, sound.rate)
    picture = figures.spectrogram(sound.picture, low, high, min(1, sound.seconds / (line_seconds or 1)))
    pictures = drawn_over(picture, sound.overlay, line_seconds) if sound.overlay else [picture]
    return tag("figure", _caption(sound.label, "; ".join(remarks)), *pictures, audio)


def _rolls(versions: dict[str, Batch], row: int) -> Element:
    windows: dict[str, Any] = {label: window_of(batch, row) for label, batch in versions.items()}
    pitches = np.concatenate([notes["pitch"] for notes in windows.values()])
    scale = max(1e-3, *(float(notes["end"].max()) for notes in windows.values())), pitches.min(), pitches.max()
    rolls = []
    for label, notes in windows.items():
        remarks = f"{notes['end'].max():.2f} s; pitches {notes['pitch'].min()} to {notes['pitch'].max()}"
        rolls.append(tag("figure", _caption(label, remarks), figures.piano_roll(notes, *scale)))
    return tag("div", *rolls, class_="line")


def _caption(label: str, remarks: str) -> Element:
    return tag("figcaption", tag("b", label), f" {remarks}")
