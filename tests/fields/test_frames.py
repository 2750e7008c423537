"""Arrays in time, from each kind of source and through effects."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import bits, refused, strongest_hz, tone, whole_batch, write_wav
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.system.libc import LIBC

RATE, SECONDS = 16000, (1.3, 2.0, 2.71, 3.4, 0.6)


@pytest.fixture(scope="module")
def ramps(tmp_path_factory):
    """Each sample is (1 + its time) / 10, so the audio says where it came from."""
    folder = tmp_path_factory.mktemp("ramps")
    for number, seconds in enumerate(SECONDS):
        write_wav(folder / f"{number}.wav", (1 + np.arange(round(seconds * RATE)) / RATE) / 10, RATE, "FLOAT")
    return wf.Corpus.open(folder)


def codes_for(rate, shape=(8,), dtype=np.int16, spare=0):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 100, (*shape, round(each * rate) + spare)).astype(dtype) for each in SECONDS]


def with_times(corpus, rate):
    return corpus.with_frames("t", [1 + np.arange(round(each * rate)) / rate for each in SECONDS], rate=rate)


def in_files(corpus, arrays, folder):
    for name, array in zip(corpus.table["id"].to_pylist(), arrays, strict=True):
        np.save(folder / f"{name}.npy", array)
    return folder


def rows_of(batch, key):
    return [values[..., :length] for values, length in zip(batch[key], batch[f"{key}_lengths"], strict=True)]


SOURCES = {
    "arrays": lambda corpus, arrays, folder: corpus.with_frames("codes", arrays, rate=75),
    "files": lambda corpus, arrays, folder: corpus.with_frames("codes", in_files(corpus, arrays, folder), rate=75),
    "transposed files": lambda corpus, arrays, folder: SOURCES["files"](corpus, map(np.asfortranarray, arrays), folder),
    "column": lambda corpus, arrays, folder: corpus.with_column("codes", arrays).with_frames("codes", rate=75),
    "pack": lambda corpus, arrays, folder: SOURCES["transposed files"](corpus, arrays, folder).pack(folder / "p"),
    "flac": lambda corpus, arrays, folder: SOURCES["pack"](corpus, arrays, folder).pack(folder / "f", storage="flac"),
    "pickle": lambda corpus, arrays, folder: pickle.loads(pickle.dumps(SOURCES["arrays"](corpus, arrays, folder))),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("shape", "dtype", "spare"), [((8,), np.int16, 0), ((), np.float32, -1), ((3,), np.uint8, 2)])
def test_without_effects_frames_are_an_exact_slice(ramps, tmp_path, source, shape, dtype, spare):
    arrays = codes_for(75, shape, dtype, spare)
    corpus = SOURCES[source](ramps, arrays, tmp_path).filter([True, False, True, True, True])
    del arrays[1]
    assert all(np.array_equal(corpus.frames(row, "codes"), array) for row, array in enumerate(arrays))
    crop = wf.Audio(seconds=1)
    fields = {"whole": wf.Audio().frames("codes"), "crop": crop.frames("codes"), "at": crop.start_time(), "audio": crop}
    for seed in range(6):
        batch = whole_batch(wf.Examples(corpus, fields, pad={"crop": 7}), seed=seed)
        assert (batch["crop"].dtype, batch["crop"].shape) == (dtype, (4, *shape, 75))
        for row, array in enumerate(arrays):
            first = round(batch["at"][row] * 75)
            assert batch["at"][row] == pytest.approx(first / 75, abs=1 / RATE)
            assert np.array_equal(rows_of(batch, "whole")[row], array)
            assert np.array_equal(rows_of(batch, "crop")[row], array[..., first : first + 75])
        assert (batch["crop"][3, ..., batch["crop_lengths"][3] :] == 7).all()


@pytest.mark.parametrize("has_open", [True, False])
def test_a_crop_of_a_large_array_in_a_file(ramps, tmp_path, monkeypatch, has_open):
    monkeypatch.setattr("wavefeed.stores.frames.LIBC", LIBC if has_open else np.zeros_like(LIBC))
    arrays, crop = codes_for(100, (4, 16), np.float64), wf.Audio(seconds=0.5)
    corpus = ramps.with_frames("latents", in_files(ramps, arrays, tmp_path), rate=100)
    batch = whole_batch(wf.Examples(corpus, {"latents": crop.frames("latents"), "at": crop.start_time()}))
    for row, array in enumerate(arrays):
        assert np.array_equal(batch["latents"][row], array[..., round(batch["at"][row] * 100) :][..., :50])


EFFECTS = ["speed[factor=0.7..1.4]", "speed[factor=0.9|1|1.1]", "shift[ms=-300..300]", "speed[factor=1.2,p=0.5]"]


@given(
    effects=st.lists(st.sampled_from(EFFECTS), max_size=3),
    options=st.sampled_from(
        [{}, {"seconds": 1}, {"seconds": 2.5, "pad": "repeat"}, {"seconds": 0.8, "hop_seconds": 0.33}]
    ),
    rate=st.sampled_from([12.5, 50, 75, 22050 / 256]),
    joins=st.booleans(),
    seed=st.integers(0, 99),
)
def test_frames_of_their_own_times_stay_within_a_frame_of_the_audio(ramps, effects, options, rate, joins, seed):
    corpus = with_times(ramps, rate)
    said = wf.Audio(**options).apply(effects)
    if joins:
        said = wf.concat(said, wf.Audio(corpus).apply(effects), seconds=8, gap="0..0.3").apply(effects[:1])
    batch = whole_batch(wf.Examples(corpus, {"audio": said, "t": said.frames("t")}), seed=seed)
    for audio, times in zip(rows_of(batch, "audio"), rows_of(batch, "t"), strict=True):
        assert abs(len(times) - audio.shape[1] / RATE * rate) <= 1.5
        reach = round(RATE / rate * 1.6) + 200  # Resampling rings at the ends of a clip.
        padded = np.pad(audio[0] * 10, (reach, 3 * reach), constant_values=np.nan)
        for frame, time in enumerate(times):
            around = padded[round(frame / rate * RATE) :][: 2 * reach + 1]
            if np.abs(np.diff(around)).max() < 0.002:
                assert abs(time - around[reach]) <= 1 / rate


@pytest.mark.parametrize(
    "effect", ["speed[factor=0.8..1.25]", "pitch_shift[semitones=-4..4]", "time_stretch[factor=0.8..1.2]"]
)
def test_values_follow_the_pitch_that_is_heard(tmp_path, effect):
    write_wav(tmp_path / "a.wav", tone(440, 2 * RATE, RATE), RATE)
    voiced, corpus = np.arange(200) >= 20, wf.Corpus.open(tmp_path)
    corpus = corpus.with_frames("hz", [440.0 * voiced], rate=100, pitch="hz")
    corpus = corpus.with_frames("midi", [69.0 * voiced], rate=100, pitch="midi")
    corpus = corpus.with_frames("chord", [np.where(voiced, 9, 12)], rate=100, pitch=[*range(1, 12), 0, 12])
    said = wf.Audio().apply(effect)
    fbank = said.features("kaldi")
    fields = {name: said.frames(name, like=fbank) for name in ("hz", "midi", "chord")} | {"audio": said, "fbank": fbank}
    batch = wf.Loader(wf.Examples(corpus, fields), batch_size=8, oversample=8).batch(0)
    assert np.array_equal(batch["hz_lengths"], batch["fbank_lengths"])
    assert batch["hz"].shape[-1] == batch["fbank"].shape[-1]
    for row, audio in enumerate(rows_of(batch, "audio")):
        hz = strongest_hz(audio[0], RATE)
        midi, last = 69 + 12 * np.log2(hz / 440), batch["hz_lengths"][row] - 1
        assert batch["hz"][row, [0, last]] == pytest.approx([0, hz], abs=2)
        assert batch["midi"][row, [0, last]] == pytest.approx([0, midi], abs=0.1)
        assert batch["chord"][row, [0, last]].tolist() == [12, round(batch["midi"][row, last]) % 12]


def test_trimming_and_rates_that_share_a_grid(tmp_path):
    write_wav(tmp_path / "a.wav", np.r_[np.zeros(RATE), tone(440, RATE, RATE), np.zeros(RATE)], RATE)
    corpus = wf.Corpus.open(tmp_path).with_frames("a", [np.arange(150)], rate=50)
    corpus, said = corpus.with_frames("b", [np.arange(225)], rate=75), wf.Audio(trim_db=30, seconds=0.4)
    task = wf.Examples(corpus, {"a": said.frames("a"), "b": said.frames("b"), "at": said.start_time()})
    batch = wf.Loader(task, batch_size=16, oversample=16).batch(0)
    assert 0.85 < batch["at"].min() < batch["at"].max() < 1.75
    assert batch["a"][:, 0] / 50 == pytest.approx(batch["at"]) == batch["b"][:, 0] / 75


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_lines_of_cluster_labels(ramps, tmp_path, newline, encoding):
    labels = codes_for(50, (), np.int64, -1)
    (file := tmp_path / "train.km").write_text(
        "".join(f"{' '.join(map(str, each))}\n" for each in labels) + "\n", encoding, newline=newline
    )
    assert np.array_equal(ramps.with_frames("units", file, rate=50).frames(2, "units"), labels[2])
    with refused("train.km", "5 rows", "has 4"):
        ramps.filter([False, True, True, True, True]).with_frames("units", file, rate=50)
    file.write_text(file.read_text(encoding).replace("\n", " x\n"))
    with refused("train.km"):
        ramps.with_frames("units", file, rate=50)


def test_faults_name_the_row_and_both_figures(ramps, tmp_path):
    arrays = codes_for(75)
    with refused("clip 0", "98 frames", "65 frames"):
        ramps.with_frames("codes", arrays, rate=50)
    with refused("clip 1", "(150, 8)", "last axis"):
        ramps.with_frames("codes", [each.T for each in arrays], rate=75)
    with refused("clip 1", "150", "98", "last axis"):
        ramps.with_column("codes", [each.T for each in arrays]).with_frames("codes", rate=75)
    corpus = ramps.with_frames("codes", in_files(ramps, arrays, tmp_path), rate=75)
    task = wf.Examples(corpus, {"codes": wf.Audio().frames("codes")})
    np.save(tmp_path / "3.npy", arrays[0])
    with refused("3.npy", "clip 3", "had 4208"):
        whole_batch(task)
    (tmp_path / "2.npy").unlink()
    with refused("clip 2", "1 of 5"):
        ramps.with_frames("codes", tmp_path, rate=75)
    with refused("74.9 Hz", "75 Hz"):
        wf.Examples(corpus + ramps.with_frames("codes", arrays, rate=74.9), {"codes": wf.Audio().frames("codes")})
    with refused("audio.frames"):
        wf.Examples(corpus, {"codes": wf.Audio().column("codes")})
    with refused("cannot follow"):
        wf.Examples(corpus, {"codes": wf.Audio().apply("reverse").frames("codes")})


def test_a_nan_is_a_bad_clip(ramps):
    arrays = codes_for(50, (), np.float32)
    arrays[2][17] = np.nan
    task = wf.Examples(ramps.with_frames("f0", arrays, rate=50), {"f0": wf.Audio().frames("f0")})
    with refused("clip 2", "NaN", "frame 17 of 136"):
        whole_batch(task)
    assert np.isfinite(whole_batch(task, on_error="skip", max_skipped=1)["f0"]).all()


def test_damaged_frames_in_a_pack_are_found(ramps, tmp_path):
    arrays = codes_for(75)
    ramps.with_frames("codes", arrays, rate=75).pack(tmp_path)
    (shard,) = tmp_path.glob("shard-*")
    content = bytearray(shard.read_bytes())
    content[content.index(arrays[3].tobytes()) + 2000] ^= 1
    shard.write_bytes(content)
    with refused("checksum"):
        whole_batch(wf.Examples(wf.Corpus.open(tmp_path), {"codes": wf.Audio().frames("codes")}))


def without_audio(form, arrays, folder):
    ids = [str(number) for number in range(len(arrays))]
    table = pa.table({"id": ids, "codes": pa.array([each.tolist() for each in arrays], pa.list_(pa.list_(pa.int16())))})
    pq.write_table(table, folder / "codes.parquet", row_group_size=2)
    table.to_pandas().to_json(folder / "codes.jsonl", orient="records", lines=True)
    (folder / "arrays").mkdir()
    for name, array in zip(ids, arrays, strict=True):
        np.save(folder / f"arrays/{name}.npy", array)
    (folder / "list.csv").write_text("id,codes\n" + "".join(f"{name},{folder}/arrays/{name}.npy\n" for name in ids))
    (folder / "list.txt").write_text("".join(f"arrays/{name}.npy|some text\n" for name in ids))
    corpus = wf.Corpus.open(table if form in ("table", "pack") else folder / form).with_frames("codes", rate=75)
    return corpus.pack(folder / "pack") if form == "pack" else corpus


@pytest.mark.parametrize("form", ["table", "pack", "codes.parquet", "codes.jsonl", "arrays", "list.csv", "list.txt"])
def test_rows_without_audio_last_as_long_as_their_frames(tmp_path, form):
    arrays = codes_for(75)
    corpus, crop = without_audio(form, arrays, tmp_path), wf.Audio(seconds=1)
    assert set(corpus.table["rate"].to_pylist()) == {0}
    assert sorted(map(len, corpus.split({"train": 0.6, "dev": 0.4}).values())) == [2, 3]
    faster = wf.Audio().apply("speed[factor=2]").frames("codes")
    batch = whole_batch(wf.Examples(corpus, {"crop": crop.frames("codes"), "at": crop.start_time(), "fast": faster}))
    for row, array in enumerate(arrays):
        assert np.array_equal(rows_of(batch, "crop")[row], array[:, round(batch["at"][row] * 75) :][:, :75])
        assert np.array_equal(rows_of(batch, "fast")[row][:, :20], array[:, :40:2])
    for audible in (wf.Audio(), wf.Audio().features("kaldi"), wf.Audio(trim_db=20).frames("codes")):
        with refused("has no audio"):
            wf.Examples(corpus, {"audio": audible})


@pytest.mark.parametrize("packed", [False, True])
def test_a_budget_of_tokens_counts_codes(packed):
    lengths = np.random.default_rng(0).integers(20, 900, 3000)
    corpus = wf.Corpus.open(pa.table({"codes": [np.full(each, each) for each in lengths]})).with_frames(
        "codes", rate=50
    )
    task = wf.Examples(corpus, {"codes": wf.Audio().frames("codes")}, pad={"codes": wf.Padding(packed=packed)})
    batches = list(wf.Loader(task, batch_tokens=8192))
    assert max(batch["codes"].size for batch in batches) <= 8192
    assert sorted(np.concatenate([batch["codes_lengths"] for batch in batches])) == sorted(lengths)
    assert lengths.sum() / (8192 * len(batches)) > (0.97 if packed else 0.85)
    assert bits(batches[3]) == bits(wf.Loader(task, batch_tokens=8192, threads=0).batch(3))
    if packed:
        assert np.array_equal(batches[0]["codes"], np.repeat(*[batches[0]["codes_lengths"]] * 2))


@pytest.mark.parametrize("options", [{}, {"placement": "grid", "seconds": 5}, {"seconds": 5}])
@pytest.mark.parametrize("oversample", [None, 1])
def test_a_budget_of_tokens_for_notes(shared, options, oversample):
    task = wf.Notes(wf.Corpus.open(shared / "data/midi/maestro", split="all"), tokenizer="default", **options)
    batches = list(wf.Loader(task, batch_tokens=4096, oversample=oversample))
    assert max(batch["tokens"].size for batch in batches) <= 4096
    assert sum(len(batch["tokens"]) for batch in batches) == len(task) > 2 * len(batches)
    notes = sum(batch["note_lengths"].sum() if options else batch["pitch"].size for batch in batches)
    assert sum(batch["token_lengths"].sum() for batch in batches) >= 4 * notes


def test_scan_reads_frames_without_audio(command, tmp_path):
    arrays = codes_for(75)
    without_audio("pack", [*arrays, arrays[0]], tmp_path)
    found = command("scan", "pack")
    assert [each["kind"] for each in found["problems"]] == ["duplicate_audio"]
    assert found["hours"] * 3600 == pytest.approx(sum(SECONDS) + SECONDS[0], abs=0.05)
