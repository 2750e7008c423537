"""Reading a window of a WAV file of 16, 24 or 32 bits, or of 32-bit floats."""

import numpy as np

from wavefeed.dsp.foreign import ints_at, word_at
from wavefeed.dsp.jit import entry_point, unspecialised
from wavefeed.dsp.vector import Value
from wavefeed.media.request import DECLINED, DONE, fetch, read, widen

_WAVE, _FORMAT, _DATA = (int.from_bytes(name, "little") for name in (b"WAVE", b"fmt ", b"data"))
_WHOLE_NUMBERS, _FLOATS, _EXTENSIBLE = 1, 3, 0xFFFE
_SUBTYPE_ENDING = 0x719B3800AA000080  # Of the identifiers that stand for those codings.
_MOST_CHUNKS = 32


@unspecialised
def _number(address: int, size: int) -> int:
    return int(word_at(address) & (1 << 8 * size) - 1)


@unspecialised
def _chunk(request: Value, name: int) -> tuple[int, int]:
    """Where its content begins, and its size. Zeros if there is none."""
    place = 12
    for _ in range(_MOST_CHUNKS):
        header = fetch(request, place, 8)
        if not header:
            break
        size = _number(header + 4, 4)
        if _number(header, 4) == name:
            return place + 8, size
        place += 8 + size + size % 2
    return 0, 0


@entry_point
def decode(request: Value, _library: Value) -> int:
    head = fetch(request, 0, 12)
    (place, size) = _chunk(request, _FORMAT)
    form = fetch(request, place, min(size, 40))
    if not head or _number(head + 8, 4) != _WAVE or not form or size < 16:
        return DECLINED
    coding, frame_bytes, bits = _number(form, 2), _number(form + 12, 2), _number(form + 14, 2)
    if coding == _EXTENSIBLE and size >= 40 and word_at(form + 32) == _SUBTYPE_ENDING:
        coding = _number(form + 24, 2)
    is_known = (coding == _WHOLE_NUMBERS and bits in (16, 24, 32)) or (coding == _FLOATS and bits == 32)
    is_as_probed = _number(form + 2, 2) == request.channels and _number(form + 4, 4) == request.rate
    if not is_known or not is_as_probed or frame_bytes != request.channels * bits // 8:
        return DECLINED
    place, size = _chunk(request, _DATA)
    if size // frame_bytes != request.frames or place + size > request.size:
        return DECLINED
    first_byte = place + (request.first_frame + request.start) * frame_bytes
    if not read(request, first_byte, request.count * frame_bytes, request.room):
        return DECLINED
    request.sample_bytes = 2 if bits == 16 else 4
    request.is_interleaved = True
    if bits == 24:
        for index in range(request.count * request.channels - 1, 0, -1):
            ints_at(request.room)[index] = ints_at(request.room + 3 * index - 1)[0] & np.int32(-256)
        ints_at(request.room)[0] <<= 8
    if coding == _WHOLE_NUMBERS and bits > 16:
        widen(request, 2.0**-31)
    return DONE
