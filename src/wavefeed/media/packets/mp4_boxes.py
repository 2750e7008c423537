"""The packets of plain AAC in an MP4 file (ISO 14496-12 and -14), found inside a kernel.

It gives the index that `mp4.py` would, and leaves to that every file whose delay only FFmpeg can tell.
"""

from wavefeed.dsp.bits import unsigned
from wavefeed.dsp.foreign import array_at, word_at
from wavefeed.dsp.jit import entry_point, subroutine, unspecialised
from wavefeed.dsp.vector import Value
from wavefeed.media.packets.index import AAC, FIRST_NOISE_STATE, INDEX, PACKET, Packets, new_index
from wavefeed.media.request import WAITING, hold, is_worth_holding

AAC_SAMPLES = 1024

_MOOV, _MVEX, _TRAK, _EDTS, _ELST = map(int.from_bytes, (b"moov", b"mvex", b"trak", b"edts", b"elst"))
_MVHD = int.from_bytes(b"mvhd")
_MDIA, _MDHD, _MINF, _STBL = map(int.from_bytes, (b"mdia", b"mdhd", b"minf", b"stbl"))
_STSD, _MP4A, _ESDS = map(int.from_bytes, (b"stsd", b"mp4a", b"esds"))
_STTS, _CTTS, _STSC, _STSZ, _STCO = map(int.from_bytes, (b"stts", b"ctts", b"stsc", b"stsz", b"stco"))
_APPLES_DELAY = int.from_bytes(b"iTunSMPB", "little")
_LOW_COMPLEXITY, _NO_EXTENSION = 2, 0x56E500
_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350, 0, 0, 0)
_MOST_CORE_RATE = 24000  # Up to this rate, only its packets may show that a file is HE-AAC.

Box = tuple[int, int]  # The addresses of its content's start and end. Zeros for one that is missing.


@unspecialised
def _inside(box: Box, name: int, skipped_bytes: int) -> Box:
    place = box[0] + skipped_bytes
    end = box[1]
    while place + 8 <= end:
        size = unsigned(place, 0, 32)
        if not 8 <= size <= end - place:
            break
        if unsigned(place, 32, 32) == name:
            return place + 8, place + size
        place += size
    return 0, 0


@unspecialised
def _field(box: Box, number: int) -> int:
    """Of its 32-bit fields, of which the first has its version. −1 beyond its end."""
    return unsigned(box[0] + 4 * number, 0, 32) if 0 <= number < (box[1] - box[0]) // 4 else -1


@unspecialised
def _descriptor(place: int, end: int, tag: int) -> Box:
    if place + 2 > end or unsigned(place, 0, 8) != tag:
        return 0, 0
    size = 0
    for _ in range(4):
        place += 1
        size = size << 7 | unsigned(place, 1, 7)
        if not unsigned(place, 0, 1):
            break
    return (place + 1, place + 1 + size) if place + 1 + size <= end else (0, 0)


@subroutine
def _setup(tables: Box) -> Box:
    """The decoder's configuration, if it is that of plain AAC."""
    descriptions = _inside(tables, _STSD, 0)
    entry = _inside(descriptions, _MP4A, 8)
    if _field(descriptions, 1) != 1 or _field(entry, 2) >> 16:
        return 0, 0
    place, end = _inside(entry, _ESDS, 28)
    place, end = _descriptor(place + 4, end, 3)
    if end - place < 3 or unsigned(place, 16, 3):  # Optional fields follow.
        return 0, 0
    place, end = _descriptor(place + 3, end, 4)
    place, end = _descriptor(place + 13, end, 5)
    is_bare = end - place == 2 or (end - place == 5 and unsigned(place, 16, 24) == _NO_EXTENSION)
    return (place, end) if is_bare and unsigned(place, 0, 5) == _LOW_COMPLEXITY else (0, 0)


@subroutine
def _delay(movie: Box, track: Box, rate: int) -> int:
    """Negative unless there is at most one edit, which drops less than a second."""
    for place in range(movie[0], movie[1] - 7):
        if word_at(place) == _APPLES_DELAY:
            return -1
    edits = _inside(_inside(track, _EDTS, 0), _ELST, 0)
    if not edits[0]:
        return 0
    return _field(edits, 3) if _field(edits, 0) == 0 and _field(edits, 1) == 1 and _field(edits, 3) < rate else -1


@subroutine
def _is_even(tables: Box) -> bool:
    """Whether all packets but the last have the same time."""
    times = _inside(tables, _STTS, 0)
    runs = _field(times, 1)
    is_even = _field(times, 3) == AAC_SAMPLES and (runs == 1 or (runs == 2 and _field(times, 4) == 1))
    return is_even and not _inside(tables, _CTTS, 0)[0]


@subroutine
def _fill(tables: Box, file_bytes: int, packets: Packets) -> bool:
    """Packets lie end to end within chunks, and runs of chunks have the same number of them."""
    sizes, runs, chunks = _inside(tables, _STSZ, 0), _inside(tables, _STSC, 0), _inside(tables, _STCO, 0)
    number, run, end = 0, 0, 0
    for chunk in range(_field(chunks, 1)):
        if run + 1 < _field(runs, 1) and _field(runs, 5 + 3 * run) == chunk + 1:
            run += 1
        place, count = _field(chunks, 2 + chunk), _field(runs, 3 + 3 * run)
        if place < end or not 0 < count < len(packets) - number:
            return False
        for _ in range(count):
            size = _field(sizes, 3 + number)
            if not 0 < size <= file_bytes - place:
                return False
            packets[number].offset, packets[number].size = place, size
            place, number = place + size, number + 1
            packets[number].start = number * AAC_SAMPLES
        end = place
    return number == len(packets) - 1 and _field(sizes, 1) == 0


@subroutine
def _end_of_packets(tables: Box) -> int:
    """The offset behind the last chunk, or −1."""
    sizes, runs, chunks = _inside(tables, _STSZ, 0), _inside(tables, _STSC, 0), _inside(tables, _STCO, 0)
    count, in_last_chunk = _field(sizes, 2), _field(runs, 3 * _field(runs, 1))
    if _field(sizes, 1) != 0 or not 0 < in_last_chunk <= count or _field(sizes, 2 + count) < 0:
        return -1
    end = _field(chunks, 1 + _field(chunks, 1))
    for number in range(count - in_last_chunk, count):
        end += _field(sizes, 3 + number)
    return end if _field(chunks, 1 + _field(chunks, 1)) > 0 else -1


@subroutine
def aac_length(movie: Box, file_bytes: int) -> tuple[int, int, int]:
    """The rate, channels and frames of the first track, or zeros unless it is plain and whole."""
    track = _inside(movie, _TRAK, 0)
    media = _inside(track, _MDIA, 0)
    tables, header = _inside(_inside(media, _MINF, 0), _STBL, 0), _inside(media, _MDHD, 0)
    setup = _setup(tables)
    count = _field(_inside(tables, _STSZ, 0), 2)
    if (
        not setup[0]
        or not _is_even(tables)
        or _inside(movie, _MVEX, 0)[0]
        or not 0 < _end_of_packets(tables) <= file_bytes
    ):
        return 0, 0, 0
    rate = _RATES[unsigned(setup[0], 5, 4)]
    channels = unsigned(setup[0], 9, 4)
    may_be_doubled = rate <= _MOST_CORE_RATE and setup[1] - setup[0] == 2
    if may_be_doubled or not 1 <= channels <= 2 or _field(header, 0) != 0 or not 0 < _field(header, 3) == rate:
        return 0, 0, 0
    times = _inside(tables, _STTS, 0)
    last_samples = _field(times, 1 + 2 * _field(times, 1))
    timed = (count - 1) * AAC_SAMPLES + last_samples
    delay = _delay(movie, track, rate)
    frames = min(_field(header, 4), timed)
    if delay < 0 or count < 3 or _field(times, 2) + _field(times, 1) - 1 != count or last_samples > AAC_SAMPLES:
        return 0, 0, 0
    edits, clock = _inside(_inside(track, _EDTS, 0), _ELST, 0), _inside(movie, _MVHD, 0)
    if edits[0]:
        ticks = _field(clock, 3)
        if _field(clock, 0) != 0 or ticks <= 0:
            return 0, 0, 0
        frames = min(frames, (2 * _field(edits, 2) * rate + ticks) // (2 * ticks))
    return rate, channels, min(frames, count * AAC_SAMPLES - delay)


@entry_point
def index(request: Value, _library: Value) -> int:
    if request.index or request.stream or not is_worth_holding(request) or not hold(request, request.size):
        return WAITING
    movie = _inside((request.held, request.held + request.size), _MOOV, 0)
    track = _inside(movie, _TRAK, 0)
    media = _inside(track, _MDIA, 0)
    tables, header = _inside(_inside(media, _MINF, 0), _STBL, 0), _inside(media, _MDHD, 0)
    setup = _setup(tables)
    count = _field(_inside(tables, _STSZ, 0), 2)
    counts_samples = _field(header, 0) == 0 and _field(header, 3) == request.rate
    if not setup[0] or not counts_samples or not _is_even(tables) or _inside(movie, _MVEX, 0)[0]:
        return WAITING
    delay = _delay(movie, track, request.rate)
    padding = count * AAC_SAMPLES - delay - request.frames
    address = new_index(request, AAC, count) if delay >= 0 and 0 <= padding < 3 * AAC_SAMPLES else 0
    if not address:
        return WAITING
    found = array_at(address, 1, INDEX)[0]
    packets = array_at(found.packets, count + 1, PACKET)
    packets[0].noise, found.delay, found.pre_roll = FIRST_NOISE_STATE, delay, AAC_SAMPLES
    found.setup = setup[0]
    found.setup_bytes = setup[1] - setup[0]
    if _fill(tables, request.size, packets):
        request.index = address
    return WAITING
