"""Sounds and pictures that live inside the page."""

import base64
import io
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

import av
import numpy as np
import soundfile

from wavefeed.arrays import Floats
from wavefeed.corpus.summary import Histogram
from wavefeed.system.markup import tag

_MOST_COLUMNS = 1200
_TICK_HEIGHTS = np.array([0.06, 0.28, 0.5, 0.72, 0.94])
_COLOURS = np.array([(10, 8, 32), (74, 24, 112), (176, 54, 104), (244, 128, 60), (252, 244, 176)])  # Dark to light.
_ARGB = np.insert(_COLOURS, 0, 255, axis=1)
_STOPS = np.linspace(0, 255, len(_COLOURS))
_PALETTE = np.stack([np.interp(np.arange(256), _STOPS, part) for part in _ARGB.T], axis=1).astype(np.uint8)


def player(samples: Floats, rate: int) -> Element:
    """Channels × samples within full scale."""
    content = io.BytesIO()
    heard = samples if len(samples) <= 2 else samples.mean(axis=0, keepdims=True)
    soundfile.write(content, heard.T, rate, "PCM_16", format="FLAC")
    return tag("audio", controls="", preload="metadata", src=_data_url("audio/flac", content.getvalue()))


def spectrogram(values: Floats, low: float, high: float, width_share: float) -> Element:
    """Bins × frames, with the lowest bin at the bottom."""
    levels = (values[::-1, :: -(-values.shape[1] // _MOST_COLUMNS)] - low) / max(high - low, 1e-9)
    indices = np.ascontiguousarray(np.nan_to_num(levels).clip(0, 1) * 255, np.uint8)
    encoder: Any = av.CodecContext.create("png", "w")
    (encoder.height, encoder.width) = indices.shape
    encoder.pix_fmt = "pal8"
    pixels: Any = indices, _PALETTE
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(pixels, "pal8")) + encoder.encode(None)
    return tag("img", src=_data_url("image/png", bytes(packet)), alt="Spectrogram", style=f"width:{width_share:.1%}")


def vertical_axis(labels: list[str]) -> Element:
    """A few of the labels of a spectrogram's bins, each at its bin's height."""
    bins = np.unique((_TICK_HEIGHTS * len(labels)).astype(int)).tolist()
    ticks = [tag("span", labels[each], style=f"bottom:{(each + 0.5) / len(labels):.1%}") for each in bins]
    return tag("div", *ticks, class_="ticks", aria_label="Frequency")


def piano_roll(notes: Mapping[str, Any], seconds: float, lowest: int, highest: int) -> Element:
    """Louder notes are more opaque. A line marks each C."""
    lines = [tag("rect", x=0, y=highest - c + 0.9, width=1000, height=0.1, class_="c") for c in range(0, 128, 12)]
    columns = (notes[key].tolist() for key in ("pitch", "start", "duration", "velocity", "is_drum"))
    bars = []
    for pitch, start, duration, velocity, is_drum in zip(*columns, strict=True):
        x, width = f"{1000 * start / seconds:.1f}", f"{max(3, 1000 * duration / seconds):.1f}"
        look = {"opacity": f"{0.3 + 0.7 * velocity / 127:.2f}", "class_": "drum" if is_drum else "note"}
        bars.append(tag("rect", x=x, y=highest - pitch, width=width, height=1, **look))
    box = f"0 -1 1000 {highest - lowest + 3}"
    return tag("svg", *lines, *bars, viewBox=box, preserveAspectRatio="none", role="img", aria_label="Piano roll")


def histogram(values: Histogram, title: str = "Lengths", digits: int | None = None) -> Element:
    unit, edges, counts = values
    digits = int(unit == "s") if digits is None else digits
    bars = [
        tag(
            "div",
            style=f"height:{count / max(counts):.1%}",
            title=f"{low:.{digits + 1}f} to {high:.{digits + 1}f} {unit}: {count:,}",
        )
        for low, high, count in zip(edges, edges[1:], counts, strict=False)
    ]
    marks = edges[0], edges[len(edges) // 2], edges[-1]
    ends = [tag("span", f"{edge:,.{digits}f} {unit}") for edge in marks]
    caption = tag("figcaption", tag("b", title), f" the tallest bar has {max(counts):,}")
    return tag("figure", caption, tag("div", *bars, class_="bars"), tag("div", *ends, class_="axis"))


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
