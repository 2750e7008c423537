"""Whether a MIDI file's tempo map describes its music.

A recorded performance has a tempo only because the format needs one: MAESTRO's files all say 120 beats a minute.
"""

import numpy as np

from wavefeed.media.midi.piece import Piece

_DEFAULT_BPM = 120
_SUBDIVISIONS = np.array([1, 2, 3, 4, 6, 8, 12])
_CHORD_SECONDS = 0.03
_FEWEST_ONSETS = 32  # To overrule a tempo that somebody set.


def has_real_tempo(piece: Piece) -> bool:
    """True if the tempo changes, or if the notes keep to it."""
    if piece.tempo_map is None or len(tempi := np.unique(piece.tempo_map["bpm"])) > 1:
        return piece.tempo_map is not None
    onsets = np.sort(piece.notes["start"])
    onsets = onsets[np.diff(onsets, prepend=-1) > _CHORD_SECONDS]
    if tempi[0] != _DEFAULT_BPM and len(onsets) < _FEWEST_ONSETS:
        return True
    if not len(onsets):
        return False
    # Each onset's phase in a grid is a unit vector. Their mean is 1 long if all lie on it, and about 1 / √n by chance.
    phases = np.outer(_SUBDIVISIONS, onsets * tempi[0] / 60)
    agreement = np.abs(np.exp(2j * np.pi * phases).mean(axis=1)).max()
    return bool(agreement > min(0.97, 0.1 + 2.3 / np.sqrt(len(onsets))))
