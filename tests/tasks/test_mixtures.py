import collections
import json
import tracemalloc

import numpy as np
import pytest
from helpers import bits, every_effect, level_db, noise, refused, tone, whole_batch, write_tracks, write_wav
from hypothesis import given, settings
from hypothesis import strategies as st

import wavefeed as wf

RATE = 8000
STEMS = {"vocals": ["vocals"], "backing": ["drums", "bass", "other"]}
SHORT = {"seconds": 0.3, "hop_seconds": 0.1}


@pytest.fixture(scope="module")
def songs(tmp_path_factory):
    """The last one is shorter than a segment."""
    folder = tmp_path_factory.mktemp("songs")
    return folder, write_tracks(folder, [8000, 5000, 1001])


@pytest.fixture(scope="module")
def packed(songs, tmp_path_factory):
    return wf.Corpus.open(songs[0]).pack(tmp_path_factory.mktemp("packed"))


def reads(task, stem, **options):
    rows = wf.Loader(task, batch_size=len(task), **options).explain(0)
    return [(read["id"], read["start"]) for row in rows for read in row["reads"] if read["id"].endswith(stem)]


@settings(max_examples=25)
@given(
    st.sampled_from(["remix", "aligned"]),
    st.integers(1, 3),
    st.sampled_from([None, 0.3, 0.52513]),
    st.sampled_from([[], ["gain[p=0.6]"], ["gain[p=0.6]", "clip[threshold=9]"]]),
    st.booleans(),
)
def test_stems_are_what_explain_says_and_sum_to_the_mixture(songs, packed, mix, layers, seconds, augment, from_pack):
    options = {"mix": mix, "layers": {"vocals": layers}, "seconds": seconds, "augment": augment}
    loader = wf.Loader(wf.Mixtures(packed if from_pack else songs[0], stems=STEMS, **options), batch_size=4)
    batch = loader.batch(1)
    np.testing.assert_array_equal(batch["mixture"], batch["vocals"] + batch["backing"])
    for row, notes in enumerate(loader.explain(1)):
        gains = {(e["stem"], e["layer"]): 10 ** (e["db"] * e["applied"] / 20) for e in notes["effects"] if "db" in e}
        expected = {stem: np.zeros_like(batch[stem][row]) for stem in STEMS}
        for read in notes["reads"]:
            window = songs[1][read["id"]][:, read["start"] :][:, : batch["mixture"].shape[2]]
            expected[read["stem"]][:, : window.shape[1]] += window * gains.get((read["stem"], read["layer"]), 1)
        for stem in STEMS:
            np.testing.assert_allclose(batch[stem][row], expected[stem], atol=1e-6)
        assert batch["audio_lengths"][row] == max(read["frames"] for read in notes["reads"])
        assert [len(batch["ids"][row][stem]) for stem in STEMS] == [layers, 3]
        first_layer = {(read["id"][:2], read["start"]) for read in notes["reads"] if read["layer"] == 0}
        assert mix == "remix" or len(first_layer) == 1


def test_a_pass_covers_every_segment_and_smaller_stems_go_round(packed):
    task = wf.Mixtures(packed, stems=["vocals", "drums"], seconds=0.3, hop_seconds={"vocals": 0.1, "drums": 0.35})
    starts = {"t0": range(0, 5601, 800), "t1": range(0, 2601, 800), "t2": [0]}  # 5600 + 2400 fits exactly.
    assert sorted(reads(task, "vocals")) == [(f"{track}/vocals", at) for track in starts for at in starts[track]]
    uses = collections.Counter(reads(task, "drums"))
    assert (len(task), len(uses), set(uses.values())) == (13, 5, {2, 3})
    assert len(wf.Mixtures(packed, stems=["vocals"], layers=2, **SHORT)) == 6
    assert reads(task, "drums", seed=1) != reads(task, "drums")


def test_corpora_without_stems_and_a_hop_for_each(tmp_path, packed):
    """With a mono corpus at another rate beside it."""
    write_wav(tmp_path / "a/x.wav", [tone(300, 8000, RATE), tone(900, 8000, RATE)], RATE)
    write_wav(tmp_path / "b/y.wav", tone(500, 16000, 16000), 16000)
    corpora = {"voice": [tmp_path / "a", tmp_path / "b"], "drums": packed}
    with refused("y.wav", "rate 16000", "rate="):
        wf.Mixtures(corpora, stems=["voice", "drums"])
    task = wf.Mixtures(
        corpora, stems=["voice", "drums"], seconds=0.5, hop_seconds={"voice": [0.5, 0.05]}, rate=RATE, channels=2
    )
    batch = whole_batch(task)
    peaks_hz = 2 * np.abs(np.fft.rfft(batch["voice"])).argmax(axis=2)
    assert sorted(peaks_hz.tolist()) == [[300, 900]] * 2 + [[500, 500]] * 11


def test_enhancement_pairs(clips, noise_folder):
    effects = {"mixture": [f"overlay[{noise_folder},snr=10]"]}
    batch = whole_batch(wf.Mixtures(clips, stems=["speech"], augment=effects, **SHORT))
    for clean, noisy, length in zip(batch["speech"], batch["mixture"], batch["audio_lengths"], strict=True):
        assert level_db(clean) - level_db(noisy - clean) == pytest.approx(10, abs=0.01)
        assert not noisy[:, length:].any()


def test_a_recorded_mixture_and_unequal_stems(tmp_path):
    clean, noisy = noise(900, 1), noise(1000, 2)
    write_wav(tmp_path / "clean/a.wav", clean, RATE)
    write_wav(tmp_path / "noisy/a.wav", noisy, RATE)
    for corpus in (tmp_path, {"clean": tmp_path / "clean", "mixture": tmp_path / "noisy"}):
        batch = whole_batch(wf.Mixtures(corpus, stems=["clean"], mix="recorded", seconds=None))
        np.testing.assert_array_equal(batch["mixture"], [[noisy]])
        np.testing.assert_array_equal(batch["clean"], [[np.pad(clean, (0, 100))]])


@pytest.mark.parametrize("mix", ["remix", "aligned"])
def test_quiet_segments_are_avoided(tmp_path, mix):
    samples = write_tracks(tmp_path, [40000], ["vocals", "drums"])
    write_wav(tmp_path / "t0/vocals.wav", samples["t0/vocals"] * (np.arange(40000) > 32000), RATE)
    options = {"stems": ["vocals", "drums"], "mix": mix, **SHORT}
    assert min(map(level_db, whole_batch(wf.Mixtures(tmp_path, **options))["vocals"])) < -200
    batch = whole_batch(wf.Mixtures(tmp_path, min_dbfs={"vocals": -25}, **options))
    assert min(map(level_db, batch["vocals"])) >= -25
    assert 0 < (~batch["repeat"]).sum() < 12
    with refused("min_dbfs"):
        wf.Loader(wf.Mixtures(tmp_path, min_dbfs=-3, **options), batch_size=1).batch(0)


def test_targets_and_columns(packed):
    options = {"stems": ["vocals", "drums", "bass"], "targets": ["bass", "vocals"], **SHORT}
    batch = whole_batch(wf.Mixtures(packed, **options, columns=["track"]))
    np.testing.assert_array_equal(batch["target"], np.hstack([batch["bass"], batch["vocals"]]))
    assert batch["track"] == [ids["vocals"][0][:2] for ids in batch["ids"]]
    batch = wf.Loader(task := wf.Mixtures(packed, **options, conditional=True), batch_size=4).batch(0)
    with refused("multiple of 2"):
        wf.Loader(task, batch_size=3)
    np.testing.assert_array_equal(batch["target"][:3], [batch["bass"][0], batch["vocals"][1], batch["bass"][2]])
    assert batch["condition"][:3].tolist() == [[1, 0], [0, 1], [1, 0]]


def test_threads_ranks_and_resuming_change_no_bit(packed, noise_folder):
    """With every waveform effect."""
    specs = [spec for spec in every_effect(noise_folder, 0.3) if wf.effects.spec.parse(spec).domain == "sample"]
    task = wf.Mixtures(
        packed, stems=STEMS, layers=2, augment={"vocals": specs, "mixture": "noise"}, min_dbfs=-60, **SHORT
    )
    options = {"batch_size": 2, "batches_per_epoch": 6, "epochs": 1}
    expected = list(map(bits, wf.Loader(task, **options, threads=0)))
    ranks = [wf.Loader(task, **options, threads=3, rank=rank, world_size=2) for rank in range(2)]
    assert [bits(next(iter(loader))) for loader in ranks] == expected[:2]
    resumed = wf.Loader(task, **options)
    resumed.load_state_dict(json.loads(json.dumps(ranks[1].state_dict())))
    assert list(map(bits, resumed)) == expected[2:]
    with refused("hop_seconds was"):
        wf.Loader(wf.Mixtures(packed, stems=STEMS, seconds=0.3, hop_seconds=0.2), **options).load_state_dict(
            resumed.state_dict()
        )


def test_a_faster_stem_still_fills_its_segment(tmp_path):
    write_tracks(tmp_path, [40000], ["vocals", "drums"])
    batch = whole_batch(wf.Mixtures(tmp_path, stems=["vocals"], seconds=1, hop_seconds=3, augment="speed[factor=1.5]"))
    assert batch["audio_lengths"].tolist() == [RATE, RATE]


def test_aligned_stems_share_their_speed(packed):
    task = wf.Mixtures(packed, stems=["vocals", "drums"], mix="aligned", augment=["speed", "gain"], **SHORT)
    speed, gain, other_speed, other_gain = wf.Loader(task, batch_size=1).explain(0)[0]["effects"]
    assert (speed["factor"] == other_speed["factor"], gain["db"] == other_gain["db"]) == (True, False)


def test_a_bad_clip_costs_its_share_once(tmp_path):
    write_tracks(tmp_path, [4000] * 10, ["vocals", "drums"])
    write_wav(tmp_path / "t3/drums.wav", np.full((2, 4000), np.nan), RATE, "FLOAT")
    task = wf.Mixtures(tmp_path, stems=["vocals", "drums"], **SHORT)
    with refused("t3/drums.wav", "NaN"):
        whole_batch(task)
    loader = wf.Loader(task, batch_size=4, on_error="skip", max_skipped=0.15)
    assert all(np.isfinite(batch["mixture"]).all() for _ in range(9) for batch in loader)
    assert [problem.id for problem in loader.problems] == ["t3/drums"]
    with refused("max_skipped"):
        whole_batch(task, on_error="skip", max_skipped=0.05)


def test_memory_does_not_grow_with_the_segments(tmp_path):
    write_wav(tmp_path / "a.wav", np.zeros(2_000_000), RATE)
    pack = wf.Corpus.open(tmp_path).pack(tmp_path / "pack")
    corpus = sum([pack] * 500, pack)
    tracemalloc.start()
    task = wf.Mixtures(corpus, stems=["a"], seconds=0.1, hop_seconds=1 / RATE, layers=1)
    loader = wf.Loader(task, batch_seconds=0.4)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(task), peak_bytes < 10e6) == (501 * 1_999_201, True)
    assert loader.batch(10**8)["a"].shape == (4, 1, 800)


@pytest.mark.parametrize(
    ("options", "fragments"),
    [
        ({"stems": ["vocal"]}, ["Did you mean 'vocals'"]),
        ({"stems": ["vocals", "vocals"]}, ["different names"]),
        ({"stems": ["mixture"]}, ["key 'mixture' already"]),
        ({"hop_seconds": 1e-5}, ["at least one sample"]),
        ({"seconds": 1e-5}, ["less than one sample"]),
        ({"layers": 99}, ["3 segment(s) of vocals", "99 layer"]),
        ({"augment": {"voice": "gain"}}, ["'voice'", "no stem"]),
        ({"augment": {"mixture": "one_of[gain,shift]"}}, ["move the mixture"]),
        ({"augment": "frequency_mask"}, ["waveforms"]),
        ({"mix": "recorded"}, ["no stem 'mixture'"]),
        ({"mix": "recorded", "augment": "gain"}, ["aligned"]),
        ({"channels": 3}, ["cannot become 3"]),
    ],
)
def test_refusals(packed, options, fragments):
    with refused(*fragments):
        wf.Mixtures(packed, **{"stems": ["vocals"]} | options)


def test_incomplete_or_repeated_tracks_are_named(packed):
    with refused("track 't0' has no bass"):
        wf.Mixtures(packed.filter([name != "t0/bass" for name in packed.table["id"].to_pylist()]), stems=STEMS)
    with refused("track 't0' has drums twice"):
        wf.Mixtures([packed, packed], stems=STEMS)


def test_a_recipe(songs, tmp_path, command):
    (tmp_path / "run.yaml").write_text(
        f"corpus: {{vocals: {songs[0]}, drums: [{{path: {songs[0]}}}]}}\n"
        "mixtures:\n  stems: [vocals, drums]\n  seconds: 0.3\n  augment: {mixture: [noise], drums: gain}\n"
        "loader: {batch_size: 5}"
    )
    task = wf.Mixtures(songs[0], stems=["vocals", "drums"], seconds=0.3, augment={"mixture": "noise", "drums": "gain"})
    assert bits(wf.Recipe.load("run.yaml").loader().batch(0)) == bits(wf.Loader(task, batch_size=5).batch(0))
    assert command("run", "run.yaml")["rows"] == 13
