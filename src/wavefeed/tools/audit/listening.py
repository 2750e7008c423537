"""Decoding a whole clip, to see what only its content shows."""

import hashlib
from typing import NamedTuple

import numpy as np

from wavefeed.errors import Problem
from wavefeed.media.decode import as_float
from wavefeed.stores.cancelling import is_cancelled, mono_and_channel_energy
from wavefeed.stores.clips import Clips
from wavefeed.stores.packed_frames import contents_of
from wavefeed.stores.store import BadRowsError

_SAMPLES_AT_ONCE = 1 << 25
_FULL_SCALE = 0.99  # 8-bit audio reaches 127/128.


class Heard(NamedTuple):
    """What decoding a clip showed. The defaults raise no finding, and stand for what notes or features lack."""

    digest: bytes
    peak: float = 1.0
    clipped_share: float = 0.0
    unclosed_notes: int = 0
    stray_bytes: int = 0
    cancels: bool = False


def listen(clips: Clips, row: int) -> Heard | Problem:
    rate, channels, frames = (clips.table[name][row].as_py() for name in ("rate", "channels", "frames"))
    (store, slot), hashed, peak, clipped = clips.source(row), hashlib.sha256(), 0.0, 0
    levels = np.zeros(2)
    try:
        frames_by_name = contents_of(clips, row)
        if not store.has_audio:
            hashed.update(repr(frames_by_name or row).encode())
            return Heard(hashed.digest())
        if channels == 0:
            piece = store.piece(slot)
            hashed.update(np.array([piece.notes[name] for name in ("start", "end", "pitch", "velocity")]).data)
            return Heard(hashed.digest(), unclosed_notes=piece.unclosed, stray_bytes=piece.stray_bytes)
        step = _SAMPLES_AT_ONCE // channels
        for start in range(0, frames, step):
            samples = np.ascontiguousarray(as_float(store.read(slot, start, min(step, frames - start))))
            hashed.update(samples.data)
            if channels > 1 and rate:
                levels += mono_and_channel_energy(samples)
            peak = max(peak, float(samples.max()), -float(samples.min()))
            if peak >= _FULL_SCALE:  # A loud sample counts as clipped only if its neighbour has the same value.
                clipped += int(((np.abs(samples[:, 1:]) >= _FULL_SCALE) & (samples[:, 1:] == samples[:, :-1])).sum())
    except BadRowsError as error:
        return error.problems[0]
    if not rate:
        return Heard(hashed.digest())
    return Heard(hashed.digest(), peak, clipped / max(1, frames * channels), cancels=is_cancelled(*levels))
