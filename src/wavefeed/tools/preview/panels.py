"""Versions of one example, side by side on one scale."""

import math
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.engine.job import Batch
from wavefeed.errors import WavefeedError
from wavefeed.features.extractor import extractor_of
from wavefeed.features.features import Features
from wavefeed.features.wavelets import centres_hz
from wavefeed.fields.events import Events, Following, event_records
from wavefeed.fields.features import FeatureFrames
from wavefeed.fields.field import Field, Output
from wavefeed.fields.framed import Framed
from wavefeed.fields.rolls import Roll
from wavefeed.media.midi.timing import window_of
from wavefeed.system.markup import tag
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.notes import Notes
from wavefeed.tools.preview import figures
from wavefeed.tools.preview.overlays import RowLabels, drawn_over

_MOST_SECONDS = 30
_AUDIO, _EVENTS = " audio", " events"  # They end the keys of the fields that are added to be shown.


class ShownSound(NamedTuple):
    """`picture` is bins × frames of these `features`. Stored features have no `samples`."""

    label: str
    seconds: float
    samples: Floats | None
    rate: int
    picture: Floats
    features: Features
    overlay: RowLabels


class Panels:
    """A line of figures for each field of audio or features, with a figure for each version of the example.

    Attributes:
        task: The one that was given, with the audio of its features and the events of its rolls.
    """

    def __init__(self, task: Examples) -> None:
        if not task._clips.names:
            raise WavefeedError("A Task's batches can be anything, so they have no preview. Use Examples with fields.")
        outputs = task._graph.outputs
        self._keys = [key for key, output in outputs.items() if isinstance(output, Framed)]
        added: dict[str, Field] = {}
        for key, output in outputs.items():
            if isinstance(output, FeatureFrames) and not output.sound.read.source.holds_features:
                added[key + _AUDIO] = output.audio
            if isinstance(output, Roll):
                added[key + _EVENTS] = output.audio.events(output.name, output.like.field if output.like else None)
        self.task = task._with_fields(added)

    def lines(self, versions: dict[str, Batch], row: int) -> list[Element]:
        if isinstance(self.task, Notes):
            return [_rolls(versions, row)]
        lines: list[tuple[ShownSound, ...]] = []
        for key in self._keys:
            lines += zip(*(self._sounds(key, label, batch, row) for label, batch in versions.items()), strict=True)
        seconds = min(_MOST_SECONDS, max((sound.seconds for line in lines for sound in line), default=0))
        elements = []
        for line in lines:
            # First versions set the colours, since a mask of zeros would wash them out.
            alike = [other[0].picture.ravel() for other in lines if other[0].features == line[0].features]
            low, high = np.percentile(np.concatenate(alike), [1, 99.9]).tolist()
            elements.append(tag("div", *(_figure(sound, low, high, seconds) for sound in line), class_="line"))
        return elements

    def _sounds(self, key: str, label: str, batch: Batch, row: int) -> list[ShownSound]:
        """One for each of the field's listed clips and views."""
        outputs: Any = self.task._graphs.get(batch.get("rate"), self.task._graph).outputs
        output = outputs[key]
        sounds = []
        names = ["clip"] * output.sound.read.is_listed + ["view"] * (output.sound.read.views > 1)
        for place in _places(batch[key][row]):
            prefix = [key] * (len(self._keys) > 1 or self.task._binding.names_fields)
            prefix += [f"{name} {number}" for name, number in zip(names, place, strict=True)]
            values = {name: _at(batch[name][row], place) for name in (key, key + _AUDIO) if name in batch}
            overlay = self._overlay(key, outputs, batch, (row, *place))
            sounds.append(_sound(", ".join([*prefix, label]), output, values[key], values.get(key + _AUDIO), overlay))
        return sounds

    def _overlay(self, shown_key: str, outputs: dict[str, Output], batch: Batch, place: tuple[int, ...]) -> RowLabels:
        overlay = RowLabels({}, {})
        for key, output in outputs.items():
            if isinstance(output, Events) and self._shown_on(output) == shown_key:
                overlay.events[output.name] = event_records(_at(batch[key], place))
            if isinstance(output, Roll) and self._shown_on(output) == shown_key:
                overlay.rolls[output.name] = _at(batch[key], place)["roll"], output.rate
        return overlay

    def _shown_on(self, labels: Following) -> str | None:
        """The key of the field that they line up with, or else of the first that comes from their audio."""
        outputs: Any = self.task._graph.outputs
        own = [key for key in self._keys if outputs[key].audio is labels.audio]
        return next(
            (key for key in own if labels.like and outputs[key].field is labels.like.field), own[0] if own else None
        )


def _places(value: Any) -> list[tuple[int, ...]]:
    if not isinstance(value, list):
        return [()]
    return [(number, *inner) for number, each in enumerate(value) for inner in _places(each)]


def _at(values: Any, place: tuple[int, ...]) -> Any:
    """Events and rolls are dicts, whose values have the axes of views and clips."""
    if place and isinstance(values, dict):
        return {name: _at(each, place) for name, each in values.items()}
    return _at(values[place[0]], place[1:]) if place else values


def _sound(label: str, output: Framed, values: Floats, samples: Floats | None, overlay: RowLabels) -> ShownSound:
    rate = int(output.sound.rate)
    seconds = values.shape[-1] / output.frame_rate
    shown = values[..., : round(_MOST_SECONDS * output.frame_rate)]
    if not isinstance(output, FeatureFrames):
        n_fft = 1 << round(math.log2(max(rate / 20, 256)))
        features = Features(rate=rate, n_fft=n_fft, hop=n_fft // 4, mels=min(80, n_fft // 8))
        picture = features(np.pad(np.nan_to_num(shown.mean(axis=0)), (0, max(0, n_fft - shown.shape[1]))))
        return ShownSound(label, seconds, shown, rate, picture, features, overlay)
    picture = shown.mean(axis=0) if shown.ndim == 3 else shown
    if not picture.shape[1]:
        picture = np.zeros((len(picture), 1), np.float32)
    if not (output.features.log or output.features.normalize or output.features.function):
        picture = np.log(np.maximum(picture, 1e-5))
    heard = None if samples is None else samples[:, : _MOST_SECONDS * rate]
    return ShownSound(label, seconds, heard, rate, picture, output.features, overlay)


def _bin_labels(features: Features) -> list[str]:
    """The frequency at which each bin peaks. Bins that have none are numbered."""
    if features.mfcc or features.function or features.chroma:
        return list(map(str, range(features.bins)))
    peaks_hz = extractor_of(features).filters.argmax(axis=1) * features.rate / features.n_fft
    peaks_hz = np.tile(centres_hz(features) if features.cqt else peaks_hz, features.stack)
    return [f"{hz / 1000:.1f} kHz" if hz >= 1000 else f"{hz:.0f} Hz" for hz in peaks_hz]


def _figure(sound: ShownSound, low: float, high: float, line_seconds: float) -> Element:
    remarks = [f"{sound.seconds:.1f} s"]
    if sound.seconds > _MOST_SECONDS:
        remarks.append(f"the first {_MOST_SECONDS} are shown")
    audio = None
    if sound.samples is not None:
        if (peak := float(np.abs(sound.samples).max(initial=1))) > 1:
            remarks.append(f"peaks {20 * math.log10(peak):.1f} dB over full scale, so it plays that much softer")
        audio = figures.player(sound.samples / peak, sound.rate)
    picture = figures.spectrogram(sound.picture, low, high, min(1, sound.seconds / (line_seconds or 1)))
    pictures = drawn_over(picture, sound.overlay, line_seconds or 1)
    plot = tag("div", figures.vertical_axis(_bin_labels(sound.features)), tag("div", *pictures), class_="plot")
    return tag("figure", _caption(sound.label, "; ".join(remarks)), plot, audio)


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
