import ctypes
import io
import json
import os
import pickle
import shutil
import tarfile
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.signal
import soundfile
from helpers import FIXTURES, bits, level_db, noise, refused, tone, whole_batch, write_corpus, write_pieces, write_wav

import wavefeed as wf
from wavefeed.media.packets import ogg, windows
from wavefeed.stores import packing
from wavefeed.stores.files import FileStore

STORAGES = ["original", "flac", "opus"]


@pytest.fixture(autouse=True)
def _small_shards(monkeypatch):
    monkeypatch.setattr(packing, "_SHARD_BYTES", 9000)
    monkeypatch.setattr(packing, "_RECORD_BATCH_BYTES", 5000)


@pytest.fixture
def source(tmp_path):
    return write_corpus(tmp_path / "source", [2000] * 4 + [0] + [2000] * 8)


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def stored_rows(folder):
    return [row for shard in sorted(folder.glob("*.arrow")) for row in pa.ipc.open_file(shard).read_all().to_pylist()]


def assert_same_clips(packed, corpus):
    assert packed.table.equals(corpus.table)
    for row in range(len(corpus)):
        np.testing.assert_array_equal(packed.audio(row), corpus.audio(row))
        np.testing.assert_array_equal(packed.audio(row, 900, 300), corpus.audio(row, 900, 300))


def snr_db(heard, wanted):
    return level_db(wanted) - level_db(heard - wanted)


def chords(channels, frames, rate):
    """Each channel has its own tones, which fade in and out and lie below 3 kHz and a third of the rate."""
    lowest = min(rate, 9000) / 30 * (1 + np.arange(channels) / channels)
    tones = [tone(hz, frames, rate, 0.3) + tone(4.3 * hz, frames, rate, 0.2) for hz in lowest]
    return (np.array(tones) * np.hanning(frames)).astype(np.float32)


@pytest.mark.parametrize("storage", ["original", "flac"])
def test_real_speech_gives_the_same_batches(ljspeech, tmp_path, storage):
    packed = ljspeech.pack(tmp_path / "pack", storage=storage)
    assert_same_clips(packed, ljspeech)
    task = {"features": "kaldi", "rate": 16000}
    assert bits(whole_batch(wf.Speech(packed, **task))) == bits(whole_batch(wf.Speech(ljspeech, **task)))


def test_opus_keeps_real_speech_at_the_bitrate_asked_for(ljspeech, tmp_path):
    corpus, qualities = ljspeech.filter(np.arange(len(ljspeech)) < 2), []
    seconds = sum(corpus.table["frames"].to_pylist()) / 22050
    for bitrate in (24000, 96000):
        packed = corpus.pack(tmp_path / "pack", storage="opus", bitrate=bitrate)
        assert packed.table.equals(corpus.table)
        size = sum(len(row["audio"][0]) for row in stored_rows(tmp_path / "pack"))
        assert 8 * size / seconds == pytest.approx(bitrate, rel=0.25)  # The bit rate varies with the sound.
        qualities.append(snr_db(packed.audio(0), corpus.audio(0)))
    assert 5 < qualities[0] < qualities[1] - 10


@pytest.mark.parametrize(
    "place",
    [
        "data/formats",
        "data/stems/musdb18",
        "data/kaldi/ami",
        "reference/deepspeech/wav.sdb",
        "reference/deepspeech/opus.sdb",
    ],
)
def test_originals_of_every_format_decode_as_their_files_do(shared, tmp_path, place):
    corpus = wf.Corpus.open(shared / place, on_error="skip")
    packed = corpus.pack(tmp_path / "pack", storage="original")
    copy = packed.pack(tmp_path / "copy", storage="original")
    assert_same_clips(copy, corpus.filter(np.isin(corpus.table["id"], packed.table["id"])))
    assert len(packed) > 0.9 * len(corpus)
    if not place.endswith(".sdb"):
        contents = [content for row in stored_rows(tmp_path / "pack") for content in row["audio"] or ()]
        assert contents == [Path(path).read_bytes() for path in packed.table["path"].unique().to_pylist()]


def test_originals_come_out_of_tars_and_parquet(source, tmp_path):
    wavs = [source / f"wavs/c{number}.wav" for number in range(3)]
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for wav in wavs:
            tar.add(wav, wav.name)
    cells = [{"bytes": wav.read_bytes(), "path": wav.name} for wav in wavs]
    pq.write_table(pa.table({"audio": cells}), tmp_path / "a.parquet", row_group_size=2)
    for name in ("a.tar", "a.parquet"):
        corpus = wf.Corpus.open(tmp_path / name)
        assert_same_clips(corpus.pack(tmp_path / "pack", storage="original", replace=True), corpus)
        assert [row["audio"] for row in stored_rows(tmp_path / "pack")] == [[wav.read_bytes()] for wav in wavs]


def test_a_file_is_stored_once_for_all_its_segments_and_channels(tmp_path):
    recordings = {name: noise((2, 8000), seed) for seed, name in enumerate("ab")}
    recordings["a"][0, 10] = np.nan  # The row that would have held the file is skipped.
    for name, samples in recordings.items():
        write_wav(tmp_path / f"{name}.wav", samples, 8000, "FLOAT")
    parts = [(name, first, channel) for first in (0, 2000, 6000) for channel in (0, 1) for name in "ab"]
    lines = [f"{n}{f}{c},{n}.wav,{f / 8000},{f / 8000 + 0.25},{c}" for n, f, c in parts]
    (tmp_path / "list.csv").write_text("\n".join(["id,path,start,end,audio_channel", *lines]))
    packed = wf.Corpus.open(tmp_path / "list.csv", on_error="skip").pack(tmp_path / "pack", storage="original")
    kept = [part for part in parts if part[:2] != ("a", 0)]
    assert packed.table["id"].to_pylist() == [f"{n}{f}{c}" for n, f, c in kept]
    for row, (name, first, channel) in enumerate(kept):
        np.testing.assert_array_equal(packed.audio(row, 5), recordings[name][channel, None, first + 5 : first + 2000])
    contents = [row["audio"] for row in stored_rows(tmp_path / "pack") if row["audio"]]
    assert contents == [[(tmp_path / f"{name}.wav").read_bytes()] for name in "ab"]


@pytest.mark.parametrize(
    ("depth", "channels", "rate"), [(16, 1, 8000), (24, 2, 44100), (24, 9, 96001), (16, 8, 768000), (8, 3, 100)]
)
def test_flac_is_lossless(tmp_path, depth, channels, rate):
    scale = 2 ** (depth - 1)
    whole = np.random.default_rng(0).integers(-scale, scale, (channels, 5000))
    whole[0, :2] = -scale, scale - 1
    subtype = "PCM_U8" if depth == 8 else f"PCM_{depth}"
    corpus = wf.Corpus.open(write_wav(tmp_path / "a.wav", (whole << 32 - depth).astype(np.int32), rate, subtype))
    packed = corpus.pack(tmp_path / "pack", storage="flac")
    assert packed.table.equals(corpus.table)
    np.testing.assert_array_equal(packed.audio(0), whole / scale)
    (row,) = stored_rows(tmp_path / "pack")
    np.testing.assert_array_equal(np.vstack([soundfile.read(io.BytesIO(f))[0].T for f in row["audio"]]), whole / scale)


def test_hdf5_has_no_original_but_is_exact_as_flac(tmp_path):
    with h5py.File(tmp_path / "song.h5", "w") as file:
        file["vocals"] = np.random.default_rng(0).integers(-32768, 32768, (2, 3000), np.int16)
        file.attrs["sample_rate"] = 44100
    corpus = wf.Corpus.open(tmp_path / "song.h5")
    with refused("song.h5", "no audio file to copy", "flac"):
        corpus.pack(tmp_path / "pack", storage="original")
    assert_same_clips(corpus.pack(tmp_path / "pack", storage="flac"), corpus)


@pytest.mark.parametrize("peak", [1.0, -1.0, 3.7, -250.0])
def test_loud_floats_are_not_clipped(tmp_path, peak):
    samples = chords(1, 8000, 16000)
    samples *= peak / samples.max()
    corpus = wf.Corpus.open(write_wav(tmp_path / "a.wav", samples, 16000, "FLOAT"))
    as_flac = corpus.pack(tmp_path / "flac", storage="flac").audio(0)
    np.testing.assert_allclose(as_flac, samples, rtol=0, atol=abs(peak) * 2**-22)  # 24 bits, and float32's rounding.
    assert snr_db(corpus.pack(tmp_path / "opus", storage="opus").audio(0), samples) > 20


def test_resampled_flac_equals_int16(source, tmp_path):
    corpus = wf.Corpus.open(source)
    plain = corpus.pack(tmp_path / "plain", rate=16000, channels=2)
    assert_same_clips(corpus.pack(tmp_path / "flac", storage="flac", rate=16000, channels=2), plain)


@pytest.mark.parametrize(
    ("rate", "channels"),
    [(4000, 1), (8000, 1), (11025, 2), (16000, 3), (22050, 1), (32000, 1), (44100, 2), (48000, 6), (192000, 1)],
)
def test_opus_keeps_lengths_channels_and_timing(tmp_path, rate, channels):
    for frames in (0, 1, 2, 100, rate // 2 + 1):
        samples = chords(channels, frames, rate)
        write_wav(tmp_path / f"in/{frames:06}.wav", samples, rate)
    corpus = wf.Corpus.open(tmp_path / "in")
    packed = corpus.pack(tmp_path / "pack", storage="opus", bitrate=96000 * channels)
    assert packed.table.equals(corpus.table)
    assert [packed.audio(row).shape for row in range(5)] == [corpus.audio(row).shape for row in range(5)]
    for heard, wanted in zip(packed.audio(4), samples, strict=True):
        assert snr_db(heard, wanted) > 25
        assert scipy.signal.correlate(heard, wanted).argmax() == frames - 1


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"storage": "flac"}, 0),
        ({"storage": "opus"}, 2e-3),
        ({"storage": "opus", "rate": 16000, "bitrate": 16000}, 2e-3),
    ],
)
def test_a_window_is_that_slice_of_the_whole(ljspeech, tmp_path, options, tolerance):
    write_wav(tmp_path / "long.wav", np.hstack([ljspeech.audio(row) for row in range(4)]))
    packed = wf.Corpus.open(tmp_path / "long.wav").pack(tmp_path / "pack", **options)
    whole = packed.audio(0)
    for start in [0, 1, whole.shape[1] - 1, *np.random.default_rng(0).integers(whole.shape[1], size=20)]:
        np.testing.assert_allclose(packed.audio(0, start, 9000), whole[:, start : start + 9000], rtol=0, atol=tolerance)


@pytest.mark.parametrize("storage", ["flac", "original"])
def test_a_window_needs_only_its_part_of_a_long_recording(tmp_path, storage):
    corpus = wf.Corpus.open(write_wav(tmp_path / "a.wav", noise(800_000), 8000))
    wanted = corpus.pack(tmp_path / "pack", storage=storage).audio(0, 450_000, 8000)
    shard = next(shutil.copytree(tmp_path / "pack", tmp_path / "holed").glob("*.arrow"))
    content = bytearray(shard.read_bytes())
    content[len(content) // 4] ^= 255
    shard.write_bytes(content)
    holed = wf.Corpus.open(tmp_path / "holed")
    np.testing.assert_allclose(holed.audio(0, 450_000, 8000), wanted, rtol=0, atol=1e-5)  # Another decoder may round.
    for window in [(), (190_000, 20_000)]:
        with refused(shard.name, "clip a ", "checksum"):
            holed.audio(0, *window)
    os.truncate(shard, 10)
    with refused(shard.name, "10 of its"):
        whole_batch(wf.Excerpts(holed, seconds=1))


def test_damage_outside_a_segment_is_not_copied_with_its_file(tmp_path):
    file = write_wav(tmp_path / "a.wav", noise(800_000), 8000)
    wf.Corpus.open(pa.table({"path": [str(file)], "start": [0], "end": [1]})).pack(tmp_path / "p", storage="original")
    content = bytearray((shard := next((tmp_path / "p").glob("*.arrow"))).read_bytes())
    content[1_000_000] ^= 255
    shard.write_bytes(content)
    with refused("a.wav", "checksum"):
        wf.Corpus.open(tmp_path / "p").pack(tmp_path / "copy", storage="original")


@pytest.mark.parametrize("storage", STORAGES)
def test_packing_repeats_and_resumes(source, tmp_path, monkeypatch, storage):
    corpus, read, decoded = wf.Corpus.open(source), FileStore.read, []
    corpus.pack(tmp_path / "pack", storage=storage)
    whole, lost = files(tmp_path / "pack"), stored_rows(tmp_path / "pack")[0]["id"]
    min((tmp_path / "pack").glob("*.arrow")).unlink()
    monkeypatch.setattr(FileStore, "read", lambda s, slot, *w: decoded.append(s.entry(slot).id) or read(s, slot, *w))
    corpus.pack(tmp_path / "pack", storage=storage)
    assert lost in decoded
    assert len(decoded) < len(corpus)
    assert files(tmp_path / "pack") == whole


@pytest.mark.parametrize("bitrate", [16000, None])
def test_windows_of_long_speech_decode_little_more_than_themselves(ljspeech, tmp_path, bitrate):
    write_wav(tmp_path / "long.wav", np.hstack([ljspeech.audio(row) for row in range(7)]))
    packed = wf.Corpus.open(tmp_path / "long.wav").pack(tmp_path / "pack", storage="opus", bitrate=bitrate)
    library, counts, indexed = windows.library().copy(), [], []
    decode = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_ssize_t] * 6)(int(library["opus_multistream_decode_float"][0]))
    counting = type(decode)(lambda *given: counts.append(1) or decode(*given))
    packed.audio(0, 0, 1)
    with mock.patch.object(ogg, "index", side_effect=indexed.append):
        windows.library()["opus_multistream_decode_float"] = ctypes.cast(counting, ctypes.c_void_p).value
        try:
            for second in (10, 25, 40):
                packed.audio(0, second * 22050, 22050)
        finally:
            windows.library()[:] = library
    assert 3 * 50 <= len(counts) <= 3 * 100  # A second is 50 packets.
    assert not indexed


def test_packing_again_takes_in_another_storage(source, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "_SHARD_BYTES", 1 << 20)
    for storage, mark in {"flac": b"fLaC", "opus": b"OggS", "original": b"RIFF"}.items():
        wf.Corpus.open(source).pack(tmp_path / "pack", storage=storage)
        assert stored_rows(tmp_path / "pack")[0]["audio"][0][:4] == mark


def test_an_opus_pack_is_copied_without_coding_it_again(source, tmp_path):
    some = wf.Corpus.open(source).pack(tmp_path / "pack", storage="opus").filter(np.arange(13) % 2 == 0)
    assert_same_clips(some.pack(tmp_path / "copy", storage="original"), some)
    np.testing.assert_array_equal(some.pack(tmp_path / "plain", storage="float32").audio(3), some.audio(3))


@pytest.mark.parametrize("storage", STORAGES)
def test_bad_clips_are_named_or_skipped(source, tmp_path, storage):
    for name in ("c5", "c6", "c7"):
        write_wav(source / f"wavs/{name}.wav", np.full(2000, np.nan), subtype="FLOAT")
    with refused("metadata.csv:6:", "c5.wav", "NaN"):
        wf.Corpus.open(source).pack(tmp_path / "pack", storage=storage)
    packed = wf.Corpus.open(source, on_error="skip").pack(tmp_path / "pack", storage=storage)
    assert [problem.id for problem in packed.problems] == ["c5", "c6", "c7"]
    assert packed.table["id"].to_pylist() == [f"c{n}" for n in range(13) if n not in (5, 6, 7)]
    np.testing.assert_array_equal(
        packed.audio(5), wf.Corpus.open(source / "wavs/c8.wav").pack(tmp_path / "one", storage=storage).audio(0)
    )


@pytest.mark.parametrize("storage", STORAGES)
def test_a_damaged_clip_is_named_skipped_scanned_and_mended(source, tmp_path, command, storage):
    corpus, out = wf.Corpus.open(source), tmp_path / "pack"
    corpus.pack(out, storage=storage)
    whole, shard, clip = files(out), min(out.glob("*.arrow")), stored_rows(out)[1]["audio"][0]
    shard.write_bytes(whole[shard.name].replace(clip, clip[:-9] + bytes([clip[-9] ^ 1]) + clip[-8:]))
    with refused(shard.name, "clip c1 ", "checksum", "pack again"):
        whole_batch(wf.Speech(out))
    assert "c1" not in whole_batch(wf.Speech(out), on_error="skip", max_skipped=0.5)["ids"]
    assert "damaged_pack" in json.dumps(command("scan", out, status=1))
    corpus.pack(out, storage=storage)
    assert files(out) == whole


@pytest.mark.slow
@pytest.mark.parametrize("storage", STORAGES)
def test_batches_are_the_same_from_a_url_on_threads_and_after_pickling(clips, noise_folder, tmp_path, storage):
    batches = []
    for place, threads in ((tmp_path, 0), (f"memory://{tmp_path.name}", 3)):
        wf.Corpus.open(noise_folder).pack(f"{place}/noise", storage=storage)
        task = wf.Speech(clips.pack(f"{place}/pack", storage=storage), augment=f"overlay[source={place}/noise]")
        loader = wf.Loader(task, batch_size=8, shuffle="shards", threads=threads)
        batches += [
            [*map(bits, loader)],
            [*map(bits, map(pickle.loads(pickle.dumps(loader)).batch, range(len(loader))))],
        ]
    assert all(each == batches[0] for each in batches)


def test_options_that_make_no_sense_are_refused(clips, pack, tmp_path):
    for options, message in [
        ({"storage": "original", "rate": 16000}, "cannot change their rate"),
        ({"storage": "original", "channels": 1}, "cannot change their rate or channels"),
        ({"storage": "flac", "bitrate": 32000}, "bitrate goes with the storage opus"),
        ({"bitrate": 32000}, "bitrate goes with the storage opus"),
        ({"storage": "opus", "bitrate": 32}, "from 6000 to 256000 bits a second"),
        ({"storage": "opus", "bitrate": "32k"}, "whole number"),
        ({"storage": "mp3"}, "Unknown storage"),
    ]:
        with refused(message):
            clips.pack(tmp_path / "pack", **options)
    with refused("no audio file to copy"):
        pack.pack(tmp_path / "pack", storage="original")
    with refused("Notes have", "no codec"):
        wf.Corpus.open(write_pieces(tmp_path / "midi", [5])).pack(tmp_path / "pack", storage="flac")
    assert not (tmp_path / "pack").exists()


def test_the_command_takes_a_storage_and_a_bitrate(source, tmp_path, command):
    command("pack", source, "pack", "--storage", "opus", "--bitrate", 16000)
    wf.Corpus.open(source).pack(tmp_path / "same", storage="opus", bitrate=16000)
    assert files(tmp_path / "pack") == files(tmp_path / "same")
    assert json.loads((tmp_path / "pack/wavefeed-pack.json").read_text())["version"] == 3


@pytest.mark.parametrize(("storage", "least_snr_db"), [("original", 75), ("flac", 75), ("opus", 15)])
def test_format_version_2_opens(storage, least_snr_db):
    packed = wf.Corpus.open(FIXTURES / f"pack-v2-{storage}")
    assert packed.table.select(["id", "rate", "channels", "frames", "text"]).to_pylist() == [
        {"id": "right", "rate": 8000, "channels": 1, "frames": 200, "text": "Crème"},
        {"id": "loud", "rate": 11025, "channels": 3, "frames": 300, "text": "three"},
        {"id": "both", "rate": 8000, "channels": 2, "frames": 400, "text": "two"},
    ]
    for row, wanted in enumerate([chords(2, 400, 8000)[1:, 80:280], 4 * chords(3, 300, 11025), chords(2, 400, 8000)]):
        assert snr_db(packed.audio(row), wanted) > least_snr_db
