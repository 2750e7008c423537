import json

import av
import pytest
from helpers import refused, strongest_hz, tone

import wavefeed as wf

MUSDB = ["mixture", "drums", "bass", "other", "vocals"]
REORDERED = ["mixture", "vocals", "drums", "bass", "other"]


def write_stem_file(path, key, tags):
    """Stream n is a tone of 200 (n + 1) Hz."""
    with av.open(path, "w") as container:
        streams = [container.add_stream("aac", 8000, layout="mono") for _ in tags]
        for stream, tag in zip(streams, tags, strict=True):
            stream.metadata.update({key: tag} if tag and key != "box" else {})
        for number, stream in enumerate(streams, 1):
            frame = av.AudioFrame.from_ndarray(tone(200 * number, 8000, 8000)[None], "flt", "mono")
            frame.rate, frame.pts = 8000, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    if key == "box":  # FFmpeg ends the file with `moov`, and that with `udta`.
        listed = b"stem" + json.dumps({"stems": [{"name": tag} for tag in tags[1:]]}).encode()
        content = bytearray(path.read_bytes() + (4 + len(listed)).to_bytes(4) + listed)
        for place in (content.rindex(b"moov") - 4, content.rindex(b"udta") - 4):
            content[place : place + 4] = (len(content) - place).to_bytes(4)
        path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("key", "tags", "stems"),
    [
        ("title", REORDERED, REORDERED),
        ("handler_name", [name.title() for name in REORDERED], REORDERED),
        ("box", ["", "Vox", "Drums", "Bass", "Other"], REORDERED),
        ("title", ["", "piano", "violin"], ["mixture", "piano", "violin"]),
        ("title", [""] * 5, MUSDB),
        ("title", ["My song"] * 5, MUSDB),
        ("handler_name", [f"Stem_{number}" for number in range(5)], MUSDB),
    ],
)
def test_streams_are_named_by_their_tags(tmp_path, key, tags, stems):
    corpus = wf.Corpus.open(write_stem_file(tmp_path / "a.stem.mp4", key, tags))
    assert corpus.table["stem"].to_pylist() == stems
    assert [round(strongest_hz(corpus.audio(row)[0], 8000) / 200) for row in range(len(stems))] == [1, 2, 3, 4, 5][
        : len(stems)
    ]


def test_tags_that_leave_a_stem_in_doubt_are_refused(tmp_path):
    with refused("a.stem.mp4", "vocals", "in doubt"):
        wf.Corpus.open(write_stem_file(tmp_path / "a.stem.mp4", "title", ["", "vocals", "", "", ""]))
