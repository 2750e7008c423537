import io
import struct

import av
import numpy as np
import pytest
import soundfile
from helpers import encode, level_db, noise, refused, tone, write_tar

import wavefeed as wf

RATE = 48000
ID3V1 = b"TAG" + b"title".ljust(125, b"\0")
ID3V2 = b"ID3\3\0\0\0\0\2\0" + b"\xff\xfb\x90\0" * 64  # Its content looks like frames.
APE_ITEM = struct.pack("<II", 4, 0) + b"Title\0song"
APE_FOOTER = b"APETAGEX" + struct.pack("<IIII8x", 2000, len(APE_ITEM) + 32, 1, 0)
APE_HEADER = b"APETAGEX" + struct.pack("<IIII8x", 2000, len(APE_ITEM) + 32, 1, 0xA0000000)
BETWEEN = {
    "nothing": b"",
    "ID3v1": ID3V1,
    "all tags": APE_HEADER + APE_ITEM + APE_FOOTER + ID3V1 + ID3V2,
    "APEv1": APE_ITEM + APE_FOOTER,
    "zeros": bytes(333),
}
BY_SOUNDFILE = {
    **{f"a.{name.lower()}": (name, "PCM_16") for name in ("WAV", "AIFF", "FLAC", "RF64", "W64", "AU", "CAF")},
    "a.sph": ("NIST", "PCM_16"),
    "float.wav": ("WAV", "FLOAT"),
    "small.flac": ("FLAC", "PCM_S8"),
    "a.ogg": ("OGG", "VORBIS"),
}
BY_FFMPEG = {
    "tagged.mp3": ("libmp3lame", None),
    "bare.mp3": ("libmp3lame", {"id3v2_version": "0"}),
    "untagged.mp3": ("libmp3lame", {"write_xing": "0", "id3v2_version": "0"}),
    "a.aac": ("aac", None),
    "a.m4a": ("aac", None),
    "a.opus": ("libopus", None),
    "one serial.opus": ("libopus", {"fflags": "bitexact"}),
    "a.webm": ("libopus", None),
    "piped.wav": ("pcm_s16le", None),
}


def written(folder, name, samples, rate=RATE):
    """The file's bytes, and its samples as they are read from it alone."""
    if name in BY_SOUNDFILE:
        soundfile.write(folder / name, samples, rate, BY_SOUNDFILE[name][1], format=BY_SOUNDFILE[name][0])
    else:
        encode(folder / name, samples, rate, *BY_FFMPEG[name])
    content = (folder / name).read_bytes()
    if name == "piped.wav":
        size = content.index(b"data") + 4
        content = b"RIFF\xff\xff\xff\xff" + content[8:size] + b"\xff" * 4 + content[size + 4 :]
    return content, wf.Corpus.open(folder / name).audio(0)[0]


def assert_holds(file, parts, *, exact=True):
    corpus, expected = wf.Corpus.open(file), np.concatenate(parts)
    whole = corpus.audio(0)[0]
    assert len(whole) == len(expected)
    assert level_db(whole - expected) < (-150 if exact else -30)
    start = len(parts[0]) - 500
    np.testing.assert_allclose(corpus.audio(0, start, 3000)[0], whole[start : start + 3000], rtol=0, atol=2e-3)


WITHOUT_A_MARKED_END = ("piped.wav", "a.webm")  # Bytes after such a file cannot be told from its samples.
JOINS = [
    (name, between)
    for name in [*BY_SOUNDFILE, *BY_FFMPEG]
    for between in (["nothing"] if name in WITHOUT_A_MARKED_END else BETWEEN)
]


@pytest.mark.parametrize(("name", "between"), JOINS)
def test_joined_files_give_all_their_audio(tmp_path, name, between):
    sounds = [tone(300, 20000, RATE), tone(700, 31001, RATE), tone(500, 20000, RATE)]
    contents, parts = zip(*(written(tmp_path, name, each) for each in sounds), strict=True)
    (tmp_path / name).write_bytes(BETWEEN[between].join(contents))
    # Without length tags, the decoder runs on from one file into the next.
    assert_holds(tmp_path / name, parts, exact=name not in ("untagged.mp3", "a.aac"))


@pytest.mark.parametrize(
    "names",
    [
        ("tagged.mp3", "untagged.mp3"),
        ("untagged.mp3", "tagged.mp3"),
        ("a.wav", "tagged.mp3", "a.flac"),
        ("a.ogg", "a.wav", "a.aac"),
        ("a.m4a", "a.opus"),
    ],
)
def test_joined_files_may_differ_in_format(tmp_path, names):
    contents, parts = zip(*(written(tmp_path, name, noise(30000, n)) for n, name in enumerate(names)), strict=True)
    (tmp_path / "all.mp3").write_bytes(b"".join(contents))
    assert_holds(tmp_path / "all.mp3", parts)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "tagged.mp3", "untagged.mp3", "a.aac", "a.m4a"])
def test_joined_files_of_two_rates_are_refused_as_that(tmp_path, name):
    first, second = (written(tmp_path, name, noise(30000), rate)[0] for rate in (RATE, 16000))
    (tmp_path / name).write_bytes(first + second)
    with refused(name, "joined", "48000 Hz", "16000 Hz", "Split it at byte"):
        wf.Corpus.open(tmp_path / name)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_S8"])
def test_a_join_that_a_flac_header_hides_is_refused_when_it_is_read(tmp_path, subtype):
    """One loud frame makes room for much more."""
    soundfile.write(out := io.BytesIO(), np.pad(noise(4096), (0, 90000)), RATE, subtype, format="FLAC")
    (tmp_path / "a.flac").write_bytes(2 * out.getvalue())
    with refused("a.flac", "joined", f"{len(out.getvalue()):,}"):
        wf.Corpus.open(tmp_path / "a.flac").audio(0)


@pytest.mark.parametrize("name", ["a.wav", "a.aiff", "a.flac", "a.ogg", "tagged.mp3", "untagged.mp3", "a.aac", "a.m4a"])
def test_tags_behind_a_file_are_no_join(tmp_path, command, name):
    content, samples = written(tmp_path, name, noise(30000))
    (tmp_path / name).write_bytes(content + APE_HEADER + APE_ITEM + APE_FOOTER + ID3V1)
    result = command("scan", name)
    assert (result["first_rows"][0]["frames"], result["problems"]) == (len(samples), [])


def test_stray_bytes_between_an_mp3s_frames_are_passed_over(tmp_path):
    content, samples = written(tmp_path, "tagged.mp3", noise(90000))
    with av.open(tmp_path / "tagged.mp3") as container:
        place = [packet.pos for packet in container.demux()][30]
    (tmp_path / "a.mp3").write_bytes(content[:place] + b"StreamTitle='x';" * 99 + content[place:])
    assert_holds(tmp_path / "a.mp3", [samples[:9000], samples[9000:]])


def with_jumps(source, target, shifted, **options):
    """A copy whose packets are moved to other times. Those for which `shifted` gives None are lost."""
    with av.open(source) as old, av.open(target, "w", container_options=options) as new:
        stream = new.add_stream_from_template(old.streams.audio[0])
        for packet in old.demux():
            if packet.size and (seconds := shifted(float(packet.pts * packet.time_base))) is not None:
                packet.pts = packet.dts = round(seconds / packet.time_base)
                packet.stream = stream
                new.mux(packet)
    return target


SWEEP = np.sin(2 * np.pi * np.cumsum(np.linspace(50, 90, 5 * RATE)) / RATE).astype(np.float32) / 2


@pytest.mark.parametrize("lost", [(2, 3), (0.5, 0.55), (1, 3)])
@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.m4a", "aac", {}),
        ("a.m4a", "aac", {"movflags": "delay_moov", "frag_duration": "700000"}),
        ("a.m4a", "alac", {}),
        ("a.webm", "libopus", {}),
        ("a.mka", "aac", {}),
        ("a.mka", "flac", {}),
    ],
)
def test_audio_after_a_gap_keeps_its_time(tmp_path, name, codec, options, lost):
    whole = encode(tmp_path / f"whole{name}", SWEEP, RATE, codec)
    lost = (lost[0], lost[1] + 0.1 * (codec in ("alac", "flac")))  # Their packets are longer.
    file = with_jumps(whole, tmp_path / name, lambda at: None if lost[0] <= at < lost[1] else at, **options)
    (tmp_path / "rows.csv").write_text(f"path,start,end\n{name},3.5,4.5")
    expected = wf.Corpus.open(whole).audio(0)[0]
    # Matroska's times are rounded to milliseconds.
    assert level_db(wf.Corpus.open(tmp_path / "rows.csv").audio(0)[0] - expected[168000:216000]) < -18
    audio = wf.Corpus.open(file).audio(0)[0]
    assert len(audio) == pytest.approx(len(expected), abs=1024)
    assert (audio[RATE // 4 :] == 0).sum() >= (lost[1] - lost[0] - 0.1) * RATE


def test_timestamps_that_only_waver_are_no_gaps(tmp_path):
    whole, random = encode(tmp_path / "whole.webm", SWEEP, RATE, "libopus"), np.random.default_rng(0)
    file = with_jumps(whole, tmp_path / "a.webm", lambda at: at * 1.002 + random.uniform(0, 0.019))
    np.testing.assert_array_equal(wf.Corpus.open(file).audio(0), wf.Corpus.open(whole).audio(0))


def test_a_gap_of_hours_is_refused(tmp_path):
    whole = encode(tmp_path / "whole.webm", SWEEP, RATE, "libopus")
    with refused("a.webm", "gap", "limit", "600 s"):
        wf.Corpus.open(with_jumps(whole, tmp_path / "a.webm", lambda at: at + 9999 * (at > 2)))


@pytest.mark.parametrize("name", ["a.ogg", "a.opus"])
@pytest.mark.parametrize("loss", ["pages", "bytes", "packets"])
def test_a_gap_in_ogg_is_refused_as_that(tmp_path, name, loss):
    content = written(tmp_path, name, SWEEP + noise(len(SWEEP), level=0.1))[0]
    pages = content.split(b"OggS")
    if loss == "packets":
        (tmp_path / f"whole{name}").write_bytes(content)
        with_jumps(tmp_path / f"whole{name}", tmp_path / name, lambda at: None if 2 <= at < 3 else at)
    else:
        middle = len(pages) // 2 + 1
        pages[middle : middle + 1] = [pages[middle][:99]] * (loss == "bytes")
        (tmp_path / name).write_bytes(b"OggS".join(pages))
    for window in [(0,), (4 * RATE, 999)]:
        with refused(name, "gap"):
            wf.Corpus.open(tmp_path / name).audio(0, *window)


def test_mended_files_are_reported_and_are_the_same_in_packs_and_tars(tmp_path, command):
    (folder := tmp_path / "in").mkdir()
    (folder / "joined.wav").write_bytes(b"".join(written(tmp_path, "a.wav", noise(9000, n))[0] for n in range(2)))
    whole = encode(tmp_path / "a.m4a", SWEEP, RATE, "aac")
    with_jumps(whole, folder / "gapped.m4a", lambda at: at + (at > 2))
    corpus = wf.Corpus.open(folder)
    corpus.pack("pack", storage="original")
    write_tar(tmp_path / "a.tar", {file.name: file.read_bytes() for file in sorted(folder.iterdir())})
    for place in ("in", "pack", "a.tar"):
        assert sorted(each["kind"] for each in command("scan", place)["problems"]) == ["gaps", "joined"]
        for row in range(2):
            np.testing.assert_array_equal(wf.Corpus.open(place).audio(row, 8000), corpus.audio(row, 8000))
