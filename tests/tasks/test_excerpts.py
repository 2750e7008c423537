import json
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import scipy.stats
import soundfile
from helpers import RATE, bits, noise, refused, tone, whole_batch, write_wav
from hypothesis import given, settings
from hypothesis import strategies as st

import wavefeed as wf

NAMES = ["low", "middle", "high", "top"]
HERTZ = [300, 1000, 2500, 6000]


@pytest.fixture(scope="module")
def surround(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surround")
    for number, length in enumerate([900, 5000, 8001, 12000]):
        write_wav(folder / f"{number}.wav", noise((5, length), number), 8000)
    return wf.Corpus.open(folder)


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    for name, hz in zip(NAMES, HERTZ, strict=True):
        write_wav(folder / name / "a.wav", tone(hz, 2 * RATE))
    return wf.Corpus.open(folder)


def rows_of(task, **options):
    for batch in wf.Loader(task, batch_size=5, **options):
        for row, name in enumerate(batch["ids"]):
            yield name, {key: values[row] for key, values in batch.items()}


@pytest.mark.parametrize("channels", [1, None, [4, 0], [2]], ids=str)
@pytest.mark.parametrize("rate", [None, 11025])
def test_a_clip_s_windows_put_together_are_the_clip(surround, channels, rate):
    task = wf.Excerpts(surround, seconds=0.2, hop_seconds=0.2, channels=channels, rate=rate)
    clips = whole_batch(wf.Excerpts(surround, channels=None, rate=rate))
    for name, clip, length in zip(clips["ids"], clips["audio"], clips["audio_lengths"], strict=True):
        windows = sorted((row for own, row in rows_of(task) if own == name), key=lambda row: row["start_time"])
        joined = np.concatenate([row["audio"] for row in windows], axis=1)
        expected = clip.mean(axis=0, keepdims=True) if channels == 1 else clip[channels or slice(None)]
        np.testing.assert_allclose(joined[:, :length], expected[:, :length], atol=1e-6)
        assert sum(row["audio_lengths"] for row in windows) == length > joined.shape[1] - windows[0]["audio"].shape[1]
        assert not joined[:, length:].any()


@pytest.mark.parametrize(("hop", "starts"), [(0.25, [0, 0.25, 0.5, 0.75]), (0.5, [0, 0.5, 1]), (2, [0])])
def test_windows_stop_once_one_reaches_the_end(surround, hop, starts):
    task = wf.Excerpts(surround, seconds=0.5, hop_seconds=hop)
    assert [row["start_time"] for name, row in rows_of(task, shuffle=False) if name == "2"] == starts


def test_start_time_finds_each_view_s_samples_in_the_file(surround):
    task, paths = wf.Excerpts(surround, seconds=0.3, views=3, channels=None), surround.table["path"].to_pylist()
    for name, row in rows_of(task):
        for samples, start, length in zip(row["audio"], row["start_time"], row["audio_lengths"], strict=True):
            expected = soundfile.read(paths[int(name)], length, round(start * 8000), dtype="float32")[0]
            np.testing.assert_array_equal(samples[:, :length], expected.T)
        assert len(set(row["start_time"])) == (1 if name == "0" else 3)


def test_views_have_draws_of_their_own_and_channels_share_theirs(surround):
    features = wf.Features(rate=8000, n_fft=256, hop=128, mels=20, fmax=None)
    options = {"seconds": 0.5, "crop": "start", "views": 2, "channels": None, "features": features}
    loader = wf.Loader(
        wf.Excerpts(surround, augment=["gain", "spec_augment[fill=zero,frequency_size=5,time_size=5]"], **options),
        batch_size=4,
    )
    batch, notes = loader.batch(0), loader.explain(0)
    assert batch["features"].shape == (4, 2, 5, 20, 32)
    for audio, values, length, own in zip(
        batch["audio"], batch["features"], batch["feature_lengths"], notes, strict=True
    ):
        gains = [each["db"] for each in own["effects"] if each["effect"] == "gain"]
        assert 20 * np.log10(audio[0].std() / audio[1].std()) == pytest.approx(gains[0] - gains[1], abs=1e-3)
        assert [each["view"] for each in own["effects"]] == [0, 0, 1, 1]
        assert ((values == 0) == (values[:, :1] == 0)).all()
        assert ((values[0] == 0) != (values[1] == 0)).any()
        expected, kept = np.array([features(line) for line in audio[1]]), values[1] != 0
        np.testing.assert_allclose(values[1][kept], expected[kept], atol=1e-3)
        assert length[0] == length[1]


def test_a_short_clip_is_looped_before_its_effects(surround):
    plain, noisy = (
        whole_batch(wf.Excerpts(surround, seconds=0.5, pad="repeat", channels=[1], augment=each))
        for each in ((), "noise")
    )
    np.testing.assert_array_equal(plain["audio"][0, 0], np.resize(surround.audio(0)[1], 4000))
    assert plain["audio_lengths"].tolist() == [4000] * 4
    assert not np.allclose(noisy["audio"][0, 0, :900], noisy["audio"][0, 0, 900:1800], atol=1e-4)


def test_quiet_crops_are_drawn_again_without_counting_as_repeats(tmp_path):
    write_wav(tmp_path / "half.wav", np.r_[np.zeros(RATE), noise(RATE)])
    write_wav(tmp_path / "silent.wav", np.zeros(RATE))

    def loud_share(**options):
        loader = wf.Loader(wf.Excerpts(tmp_path, seconds=0.1, views=2, **options), batch_size=2, batches_per_epoch=40)
        batches = list(loader)
        assert not any(batch["repeat"].any() for batch in batches)
        for batch in batches:
            row = batch["ids"].index("half")
            assert (batch["audio"][row].any(axis=(1, 2)) == (batch["start_time"][row] > 0.9)).all()
        return np.mean([batch["audio"][batch["ids"].index("half")].std(axis=(1, 2)) > 0.1 for batch in batches])

    assert loud_share() < 0.7
    assert loud_share(min_dbfs=-20) == 1


def test_mixup_s_labels_have_the_shares_that_are_heard(tones):
    task = wf.Excerpts(tones, seconds=1, labels={"label": NAMES}, mixup=0.7, augment="gain[db=0~10]")
    shares = []
    for name, row in rows_of(task, batches_per_epoch=100):
        heard = np.abs(np.fft.rfft(row["audio"][0]))[HERTZ]
        np.testing.assert_allclose(row["label"], heard / heard.sum(), atol=1e-3)
        shares.append(row["label"][NAMES.index(name.partition("/")[0])])
    assert scipy.stats.kstest(shares, scipy.stats.beta(0.7, 0.7).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    "values",
    [
        [["a"], ["b, c", "a"], [], ["7"]],
        ["a", "b, c,a", "", " 7"],
        pa.array(["a", "a, b, c", "", "7"]).dictionary_encode(),
    ],
    ids=["lists", "text", "categories"],
)
def test_tags_become_multi_hot(tones, values, tmp_path):
    for corpus in (tones.with_column("tags", values), tones.with_column("tags", values).pack(tmp_path)):
        tags = whole_batch(wf.Excerpts(corpus, seconds=0.1, labels={"tags": [7, "a", "b, c"]}))["tags"]
        assert (tags.dtype, tags.tolist()) == (np.float32, [[0, 1, 0], [0, 1, 1], [0, 0, 0], [1, 0, 0]])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"labels": {"label": ["low", "midle", "high", "top"]}}, ["middle/a", "'middle'", "midle"]),
        ({"labels": {"label": "low"}}, ["list of the classes"]),
        ({"labels": {"label": NAMES}, "columns": ["label"]}, ["key 'label' already"]),
        ({"hop_seconds": 1}, ["hop_seconds", "seconds too"]),
        ({"seconds": 1, "hop_seconds": 1, "min_dbfs": -40}, ["must be random"]),
        ({"channels": [0, 1]}, ["a.wav", "no channel 1"]),
    ],
)
def test_wrong_options_are_refused(tones, options, words):
    with refused(*words):
        wf.Excerpts(tones, **options)


def test_unlike_channel_counts_are_not_kept(tones, surround):
    with refused("0.wav", "5 channel(s)", "first clip has 1"):
        wf.Excerpts([tones, surround], channels=None, rate=8000)


def everything(corpus):
    corpus = corpus.with_column("speaker", [f"s{row % 6}" for row in range(len(corpus))])
    options = {
        "views": 2,
        "mixup": 1,
        "pad": "repeat",
        "features": "tacotron2",
        "labels": {"speaker": corpus.classes("speaker")},
    }
    return corpus, options | {"seconds": 0.2, "augment": ["speed", "noise", "spec_augment[time_size=3]"]}


@settings(max_examples=12)
@given(
    st.sampled_from([{"hop_seconds": 0.1}, {"min_dbfs": -15.2}]), st.booleans(), st.integers(1, 3), st.integers(0, 5)
)
def test_batches_have_the_same_bits_at_any_threads_ranks_and_resume_point(pack, cropping, is_grouped, ranks, taken):
    corpus, options = everything(pack)
    task, sizes = wf.Excerpts(corpus, **options, **cropping), {"batch_size": 6}
    sizes |= {"group_by": "speaker", "group_size": 2} if is_grouped else {}
    first = wf.Loader(task, threads=0, **sizes)
    expected, batches = [bits(first.batch(number)) for number in range(len(first))], iter(first)
    for _ in range(taken):
        next(batches)
    for rank in range(ranks):
        loader = wf.Loader(task, threads=2, rank=rank, world_size=ranks, **sizes)
        loader.load_state_dict(json.loads(json.dumps(first.state_dict())))
        own = expected[taken + rank :: ranks]
        assert list(map(bits, loader))[: len(own)] == own


@pytest.mark.parametrize("more", [{}, {"channels": 2, "pad": "zero"}], ids=str)
def test_the_device_gives_the_host_s_batches(pack, more):
    corpus, options = everything(pack)
    task = wf.Excerpts(corpus, **options | more | {"augment": ["gain", "spec_augment"]})
    host, device = whole_batch(task), whole_batch(task, device="cpu", compute="device")
    for key in ("audio", "features", "speaker", "feature_lengths", "start_time"):
        np.testing.assert_allclose(device[key], host[key], atol=2e-3, strict=True)


def test_memory_does_not_grow_with_the_windows(tmp_path):
    write_wav(tmp_path / "long.wav", np.zeros(8000 * 600, np.int16), 8000)
    corpus = wf.Corpus.open([tmp_path] * 20).with_column("speaker", list("ab") * 10)
    wf.Loader(wf.Excerpts(corpus, seconds=0.01, hop_seconds=100), batch_size=4, group_by="speaker", group_size=2).batch(
        0
    )
    tracemalloc.start()
    task = wf.Excerpts(corpus, seconds=0.01, hop_seconds=0.001)
    for options in ({}, {"group_by": "speaker", "group_size": 2}, {"weigh_by": "speaker", "temperature": 2}):
        wf.Loader(task, batch_size=4, batch_seconds=1, **options).batch(10**6)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1e6 < len(task) / 10


@pytest.mark.parametrize("file_format", ["wav", "npy"])
def test_a_recipe_runs_previews_and_exports(tones, command, tmp_path, file_format):
    tones.with_column("tags", [[name, "tone"] for name in NAMES]).pack(tmp_path / "pack")
    names = [*NAMES, "tone"]
    recipe = {
        "seconds": 1.5,
        "hop_seconds": 1,
        "views": 2,
        "features": "tacotron2",
        "labels": {"tags": names},
        "augment": "gain",
    }
    (tmp_path / "run.yaml").write_text(json.dumps({"corpus": "pack", "excerpts": recipe, "loader": {"batch_size": 3}}))
    assert command("run", "run.yaml")["rows"] == 8
    page = (tmp_path / command("preview", "run.yaml")["page"]).read_text()
    assert "view 1, after" in page
    assert ", tone<" in page
    assert command("export", "run.yaml", "out", "--format", file_format)["clips"] == 16
    exported, expected = wf.Corpus.open(tmp_path / "out"), wf.Recipe.load("run.yaml").loader(shuffle=False).batch(0)
    row = exported.table.slice(3, 1).to_pylist()[0]
    assert (row["id"], row["tags"], row["source_seconds"]) == (f"high/a@{RATE}~1", ["low", "tone"], 1)
    if file_format == "wav":
        np.testing.assert_allclose(exported.audio(3), expected["audio"][1, 1, :, :RATE].clip(-1, 1), atol=1e-4)
    else:
        np.testing.assert_array_equal(
            np.load(row["path"]), expected["features"][1, 1, :, : expected["feature_lengths"][1, 1]]
        )


def test_tags_in_text_can_be_listed_and_their_combinations_are_refused(tones):
    corpus = tones.with_column("tags", ["dog,bark", "dog", "bark,cat", ""])
    assert corpus.classes("tags", commas=True) == ["bark", "cat", "dog"]
    with refused("one class", "commas=True", "a list"):
        wf.Excerpts(corpus, labels={"tags": corpus.classes("tags")})
    listed = tones.with_column("tags", [["dog,bark"], ["dog"], [], []])
    batch = whole_batch(wf.Excerpts(listed, labels={"tags": ["dog", "dog,bark"]}))
    assert batch["tags"][:2].tolist() == [[0, 1], [1, 0]]


def test_mixup_does_not_bring_back_what_weights_leave_out(tones):
    with refused("mixup", "Filter"):
        wf.Loader(
            wf.Excerpts(tones, mixup=1), batch_size=2, weigh_by="label", weights=dict.fromkeys(NAMES, 1) | {"top": 0}
        )


def test_mixup_refuses_class_indices_which_it_cannot_mix(tones):
    corpus = tones.with_column("kind", ["a", "b", "a", "b"])
    with refused("mixup", "as labels"):
        wf.Excerpts(corpus, seconds=0.1, mixup=0.5, columns={"kind": ["a", "b"]})


def test_a_column_s_numbers_never_wrap_around(tones):
    with refused("fits int64", "'hash'"):
        wf.Excerpts(tones.with_column("hash", np.array([1, 2, 3, 2**63], np.uint64)), columns=["hash"])
