"""Decoding a whole clip, to see what only its content shows."""

import hashlib
from typing import NamedTuple

import numpy as np

from wavefeed.arrays import Floats
from wavefeed.corpus.mapping.meter import PIECE_STEPS, Measures, Meter, step_of
from wavefeed.dsp.buffers import Buffers
from wavefeed.errors import Problem
from wavefeed.media.decode import as_float
from wavefeed.stores.cancelling import is_cancelled, mono_and_channel_energy
from wavefeed.stores.clips import Clips
from wavefeed.stores.packed_frames import contents_of
from wavefeed.stores.store import BadRowsError
from wavefeed.tools.audit import fingerprints

_DEAD_SHARE = 1e-6  # Of the loudest channel's energy.


class ClipFacts(NamedTuple):
    """What decoding a clip showed. The defaults raise no finding, and stand for what notes or features lack."""

    digest: bytes
    measures: Measures | None = None
    fingerprint: fingerprints.Fingerprint = fingerprints.Fingerprint()
    dead_channel: int | None = None
    unclosed_notes: int = 0
    stray_bytes: int = 0
    cancels: bool = False


def listen(clips: Clips, row: int) -> ClipFacts | Problem:
    rate, channels, frames = (clips.table[name][row].as_py() for name in ("rate", "channels", "frames"))
    store, slot = clips.source(row)
    try:
        frames_by_name = contents_of(clips, row)
        if not store.has_audio:
            return ClipFacts(hashlib.sha256(repr(frames_by_name or row).encode()).digest())
        if channels == 0:
            piece = store.piece(slot)
            digest = hashlib.sha256(
                np.array([piece.notes[name] for name in ("start", "end", "pitch", "velocity")]).data
            )
            return ClipFacts(digest.digest(), unclosed_notes=piece.unclosed, stray_bytes=piece.stray_bytes)
        if not rate or not frames:
            return ClipFacts(hashlib.sha256(samples_of(clips, row, 0, frames).data if frames else b"").digest())
        return _of_audio(clips, row, rate, channels, frames)
    except BadRowsError as error:
        return error.problems[0]


def band_powers_of(clips: Clips, row: int) -> Floats:
    rate = clips.column("rate")[row]
    frames = clips.column("frames")[row]
    return fingerprints.band_powers(samples_of(clips, row, 0, min(frames, fingerprints.SECONDS * rate)), rate)


def samples_of(clips: Clips, row: int, start: int, count: int) -> Floats:
    store, slot = clips.source(row)
    return np.ascontiguousarray(as_float(store.read(slot, start, count)))


def _of_audio(clips: Clips, row: int, rate: int, channels: int, frames: int) -> ClipFacts:
    hashed = hashlib.sha256()
    meter = Meter(rate, channels)
    levels = np.zeros(2)
    most = PIECE_STEPS * step_of(rate)
    for start in range(0, frames, most):
        samples = samples_of(clips, row, start, min(most, frames - start))
        hashed.update(samples.data)
        meter.add(samples, Buffers())
        if channels > 1:
            levels += mono_and_channel_energy(samples)
        if start == 0:
            fingerprint = fingerprints.fingerprint_of(fingerprints.band_powers(samples, rate))
    is_dead = meter.energies < _DEAD_SHARE * meter.energies.max()
    dead_channel = int(is_dead.argmax()) if is_dead.any() else None
    return ClipFacts(hashed.digest(), meter.measures(), fingerprint, dead_channel, cancels=is_cancelled(*levels))
