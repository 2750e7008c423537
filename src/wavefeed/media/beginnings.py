"""How audio files and their tags begin."""

import re
from typing import BinaryIO

from wavefeed.media.sources import bytes_at

Ranges = list[tuple[int, int]]  # One file's bytes, each run of them by its first and its end.

# How files begin. These are long enough never to be met in audio by chance.
STARTS = {
    kind: re.compile(pattern, re.DOTALL)
    for kind, pattern in {
        "wav": rb"RIFF....WAVE",
        "rifx": rb"RIFX....WAVE",
        "rf64": rb"RF64....WAVEds64",
        "w64": rb"riff\x2e\x91\xcf\x11",
        "aiff": rb"FORM....AIF[FC]",
        "au": rb"\.snd\0\0.{6}\0\0\0",
        "caf": rb"caff\0\x01\0\0desc",
        "sphere": rb"NIST_1A\n",
        "flac": rb"fLaC[\0\x80]\0\0\x22",
        "ogg": rb"OggS\0\x02\0{8}",
        "mp4": rb"\0\0\0.ftyp",
        "webm": rb"\x1a\x45\xdf\xa3.{1,8}\x42[\x82\x86]",
    }.items()
}
START_BYTES = 32  # Enough for any of them.


def after_tags(file: BinaryIO, place: int) -> int:
    """The first byte from `place` on that belongs to no ID3 or APE tag."""
    while size := tag_bytes(bytes_at(file, place, 32).ljust(32)):
        place += size
    return place


def tag_bytes(head: bytes) -> int:
    """The size of the tag that begins with these 32 bytes, or 0."""
    if head.startswith(b"ID3"):
        return 10 + 10 * bool(head[5] & 16) + sum((byte & 127) << 7 * n for n, byte in enumerate(head[9:5:-1]))
    if head.startswith(b"APETAGEX"):
        return 32 + (int.from_bytes(head[12:16], "little") if head[23] & 32 else 0)  # Its header, or just its footer.
    return 128 * head.startswith(b"TAG")


def starts_a_file(file: BinaryIO, place: int) -> bool:
    return kind_of(bytes_at(file, place, START_BYTES)) is not None


def kind_of(head: bytes) -> str | None:
    return next((kind for kind, start in STARTS.items() if start.match(head)), None)
