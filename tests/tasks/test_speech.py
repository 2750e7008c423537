import json
import random

import numpy as np
import pytest
from helpers import RATE, level_db, noise, refused, tone, whole_batch, write_corpus, write_wav

import wavefeed as wf

TACOTRON2 = wf.Features.preset("tacotron2")


@pytest.fixture
def uneven(tmp_path):
    return wf.Corpus.open(
        write_corpus(tmp_path / "uneven", [5000, 1, 200, 512, 50000], ["aa", "bbbb", "c", "dd", "eee"])
    )


def test_real_speech_end_to_end(ljspeech):
    features, text = TACOTRON2, wf.Text()
    rows = {name: row for row, name in enumerate(ljspeech.table["id"].to_pylist())}
    for batch in wf.Loader(wf.Speech(ljspeech), batch_seconds=60):
        assert set(batch) == {"ids", "repeat", "text", "tokens", "token_lengths", "features", "feature_lengths"}
        assert [batch[key].dtype for key in ("features", "tokens", "token_lengths", "feature_lengths", "repeat")] == [
            *(np.float32, np.int64, np.int64, np.int64, bool)
        ]
        for place, name in enumerate(batch["ids"]):
            row = rows.pop(name)
            assert batch["text"][place] == ljspeech.table["text"][row].as_py()
            assert batch["tokens"][place, : batch["token_lengths"][place]].tolist() == text.encode(batch["text"][place])
            np.testing.assert_array_equal(
                batch["features"][place, :, : batch["feature_lengths"][place]], features(ljspeech.audio(row))
            )
    assert not rows


@pytest.mark.parametrize("step", [1, 3])
def test_the_tacotron2_batch_matches(shared, tmp_path, step):
    reference = json.loads((shared / "reference/tacotron2/collate.json").read_text())
    for item in reference["items"]:
        np.save(tmp_path / f"{item['filename']}.npy", np.float32(item["mel"]))
    (tmp_path / "list.txt").write_text("".join(f"{i['filename']}.npy|{i['real_text']}\n" for i in reference["items"]))
    tokenizer = {item["real_text"]: item["text"] for item in reference["items"]}.get
    task = wf.Speech(
        tmp_path / "list.txt", features=wf.Features(mels=2), text=tokenizer, frames_per_step=step, collate="tacotron2"
    )
    batch, expected = whole_batch(task), reference["by_n_frames_per_step"][str(step)]
    assert list(batch) == [*expected, "ids", "repeat"]
    assert batch.pop("filenames") == [str(tmp_path / f"{name}.npy") for name in expected.pop("filenames")]
    assert batch.pop("real_text") == expected.pop("real_text")
    for key, array in expected.items():
        assert {"dtype": str(batch[key].dtype), "value": batch[key].tolist()} == array


def test_tacotron2_rows_are_sorted_stably_and_explained_in_that_order(uneven):
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    loader = wf.Loader(wf.Speech(uneven, collate="tacotron2", features=None), batch_size=5, shuffle=False)
    batch = loader.batch(0)
    assert batch["ids"] == [row["id"] for row in loader.explain(0)] == ["c1", "c4", "c0", "c3", "c2"]
    assert (batch["padded_mel"].shape, batch["output_lengths"].tolist()) == ((5, 1, 50000), [1, 50000, 5000, 512, 200])
    np.testing.assert_array_equal(batch["padded_mel"][2, 0, :5000], noise(5000, 0))
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002


def test_padding_never_changes_a_clip(uneven):
    task = wf.Speech(uneven, audio=True, gate=True, feature_pad=-11.5, token_pad=-100, frames_per_step=8)
    batch = whole_batch(task)
    assert (batch["features"].shape, batch["audio"].shape) == ((5, 80, 200), (5, 50000))
    for row, (samples, frames, tokens) in enumerate(
        zip(batch["audio_lengths"], batch["feature_lengths"], [2, 4, 1, 2, 3], strict=True)
    ):
        np.testing.assert_array_equal(batch["audio"][row], np.pad(uneven.audio(row)[0], (0, 50000 - samples)))
        np.testing.assert_array_equal(batch["features"][row, :, :frames], TACOTRON2(uneven.audio(row)))
        assert (batch["features"][row, :, frames:] == np.float32(-11.5)).all()
        assert batch["tokens"][row, tokens:].tolist() == [-100] * (4 - tokens)
        assert batch["gate"][row].tolist() == [0] * (frames - 1) + [1] * (201 - frames)


def test_audio_is_what_the_features_came_from(clips, noise_folder):
    specs = [f"overlay[source={noise_folder}]", "speed", "time_mask[domain=signal]"]
    batch = whole_batch(wf.Speech(clips, audio=True, augment=specs))
    for row, (samples, frames) in enumerate(zip(batch["audio_lengths"], batch["feature_lengths"], strict=True)):
        np.testing.assert_array_equal(batch["features"][row, :, :frames], TACOTRON2(batch["audio"][row, :samples]))
        assert not batch["audio"][row, samples:].any()


def test_limits_are_inclusive_and_counted(tmp_path, caplog):
    folder = write_corpus(tmp_path, [0, 100, 2205, 2559, 2560, 2300, 9000], ["a", "a", "abc", "a", "a", "abcd", "a"])
    task = wf.Speech(folder, min_seconds=0.1, max_seconds=0.2, max_frames=10, max_tokens=3)
    assert whole_batch(task)["ids"] == ["c2", "c3"]
    assert task.left_out == {"empty": 1, "min_seconds": 1, "max_seconds": 1, "max_frames": 1, "max_tokens": 1}
    assert "Left out 5 of 7 clips" in caplog.text
    with refused("All 7 clips were left out", "6 clips under min_seconds"):
        wf.Speech(folder, min_seconds=5)


@pytest.mark.parametrize("collate", ["default", "tacotron2"])
def test_fixed_size_has_the_same_keys_and_types(clips, collate):
    """A slowed clip must fit too."""
    options = {
        "max_frames": 41,
        "max_tokens": 30,
        "frames_per_step": 2,
        "collate": collate,
        "augment": "speed[factor=0.7]",
    }
    loose = whole_batch(wf.Speech(clips, **options))
    for batch in wf.Loader(wf.Speech(clips, fixed_size=True, **options), batch_size=2, drop_last=True):
        assert list(batch) == list(loose)
        arrays = {key: value for key, value in batch.items() if isinstance(value, np.ndarray)}
        assert all(value.dtype == loose[key].dtype for key, value in arrays.items())
        assert {value.shape for value in arrays.values()} - {(2, 42)} == {(2,), (2, 30), (2, 80, 42)}
    with refused("fixed_size needs"):
        wf.Speech(clips, fixed_size=True, max_frames=40)


@pytest.mark.parametrize("crop", ["random", "center", "start"])
def test_crops_are_exact_slices_at_whole_hops(uneven, crop):
    task = wf.Speech(uneven, text=None, seconds=0.2, crop=crop, audio=True)
    loader, starts = wf.Loader(task, batch_size=5), set()
    for k in range(6):
        batch = loader.batch(k)
        assert (batch["audio"].shape, batch["features"].shape) == ((5, 4410), (5, 80, 18))
        for row, notes in enumerate(loader.explain(k)):
            window = uneven.audio(int(notes["id"][1:]), notes["start"], 4410)[0]
            assert (notes["start"] % 256, batch["audio_lengths"][row]) == (0, len(window))
            assert batch["feature_lengths"][row] == 1 + len(window) // 256
            np.testing.assert_array_equal(batch["audio"][row], np.pad(window, (0, 4410 - len(window))))
            np.testing.assert_array_equal(batch["features"][row], TACOTRON2(batch["audio"][row]))
            starts |= {notes["start"]} if notes["id"] == "c4" else set()
    assert len(starts) > 3 if crop == "random" else starts == {22784 if crop == "center" else 0}


def test_a_crop_is_full_after_a_speed_up_and_its_fill_is_not_augmented(uneven, noise_folder):
    specs = ["speed[factor=1.3~0.5]", f"overlay[source={noise_folder}]"]
    for seed in range(5):
        batch = whole_batch(wf.Speech(uneven, features=None, text=None, seconds=0.5, augment=specs), seed=seed)
        assert batch["audio_lengths"][4] == batch["audio"].shape[1] == 11025
        assert not batch["audio"][0, batch["audio_lengths"][0] :].any()


def test_transcribed_audio_is_filled_but_never_cropped(uneven):
    assert whole_batch(wf.Speech(uneven, seconds=3))["features"].shape == (5, 80, 259)
    with refused("c4.wav", "2.27 s", "max_seconds"):
        wf.Speech(uneven, seconds=1)
    with refused("c4.wav", "4.54 s"):
        wf.Speech(uneven, seconds=3, augment="speed[factor=0.5]")


def test_an_intermediate_rate_counts_only_when_it_is_the_lowest(tmp_path):
    write_wav(tmp_path / "a.wav", tone(6000, 44100, 44100), 44100, "FLOAT")
    direct, higher, lower = (
        whole_batch(wf.Speech(tmp_path, features=None, text=None, rate=RATE, input_rate=middle))["audio"][0]
        for middle in (None, 32000, 8000)
    )
    np.testing.assert_array_equal(direct, higher)
    assert len(lower) == len(direct) == RATE
    assert level_db(lower[999:-999]) < -100 < -10 < level_db(direct)


def test_rates(tmp_path, caplog):
    write_wav(tmp_path / "a.wav", noise(8000), 8000)
    write_wav(tmp_path / "b.wav", noise((6, 48000)), 48000)
    assert whole_batch(wf.Speech(tmp_path, text=None))["feature_lengths"].tolist() == [87, 87]
    assert "Upsampling 1 clip(s)" in caplog.text
    with refused("several sample rates (8000, 48000)"):
        wf.Speech(tmp_path, text=None, features=None)
    with refused("rate=16000 differs"):
        wf.Speech(tmp_path, text=None, rate=16000)
    with refused("no transcripts", "text=None"):
        wf.Speech(tmp_path)


def test_tokenizers(uneven):
    calls = []

    def tokenizer(text):
        calls.append(text)
        return {"input_ids": np.array([50000, len(text)])}

    loader = wf.Loader(wf.Speech(uneven, text=tokenizer), batch_size=5, shuffle=False)
    assert [batch["tokens"][1].tolist() for _ in range(2) for batch in loader] == [[50000, 4]] * 2
    assert len(calls) == 5
    assert whole_batch(wf.Speech(uneven, text=wf.Text(alphabet="edcba")))["tokens"][0].tolist() == [5, 5, 0, 0]
    assert whole_batch(wf.Speech(uneven, text=str.encode))["tokens"][2].tolist() == [99, 0, 0, 0]
    with refused("clip c0", "flat list of integer ids"):
        whole_batch(wf.Speech(uneven, text=str.split))


def test_columns(uneven):
    corpus = uneven.with_column("speaker", list("xyxzy")).with_column("score", [0.5, 1, 2, 3, 4])
    batch = whole_batch(wf.Speech(corpus, columns=["speaker", "score", "frames"], min_seconds=0.01))
    assert batch["speaker"] == ["x", "z", "y"]
    assert (batch["score"].dtype, batch["score"].tolist()) == (np.float32, [0.5, 3, 4])
    assert (batch["frames"].dtype, batch["frames"].tolist()) == (np.int64, [5000, 512, 50000])
    assert whole_batch(wf.Speech(corpus, columns={"speaker": ["z", "y", "x"]}))["speaker"].tolist() == [2, 1, 2, 0, 1]
    with refused("c3", "'z'", "not among"):
        wf.Speech(corpus, columns={"speaker": ["x", "y"]})
    with refused("Did you mean 'speaker'"):
        wf.Speech(corpus, columns=["speakers"])
    with refused("key 'tokens' already"):
        wf.Speech(corpus.with_column("tokens", [1] * 5), columns=["tokens"])


def test_stored_features_must_fit_the_task(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((30, 80), np.float32))
    (tmp_path / "list.txt").write_text("a.npy|a\n")
    with refused("a.npy", "30 rows", "have 80"):
        wf.Speech(tmp_path / "list.txt")
    with refused("not audio"):
        wf.Speech(tmp_path / "list.txt", features=None)
    with refused("volume", "finished features"):
        wf.Speech(tmp_path / "list.txt", features=wf.Features(mels=30), augment="volume")
    np.save(tmp_path / "a.npy", np.array([{}]), allow_pickle=True)
    with refused("list.txt:1:", "a.npy"):
        wf.Corpus.open(tmp_path / "list.txt")


@pytest.mark.parametrize(
    "options",
    [
        {"seconds": "3"},
        {"crop": "middle"},
        {"max_frames": 0},
        {"audio": "yes"},
        {"collate": "taco"},
        {"token_pad": 0.5},
    ],
)
def test_bad_options_are_named(clips, options):
    with refused(*options):
        wf.Speech(clips, **options)


def test_clips_without_tokens_are_left_out_or_named(tmp_path):
    task = wf.Speech(write_corpus(tmp_path, [900] * 3, ["fine", " ", "***"]), text="basic_cleaners")
    assert task.left_out == {"empty text": 1}
    with refused("c2.wav", "'***'", "no tokens"):
        whole_batch(task)


@pytest.mark.parametrize("classes", [{"c0": 7}, {"c0"}, "c0"])
def test_classes_must_have_an_order(clips, classes):
    with refused("must be a list"):
        wf.Speech(clips, columns={"id": classes})


def test_fixed_lengths_keep_the_other_promises(tmp_path):
    write_corpus(tmp_path, [90, 8000], ["a", "b" * 59], 16000)
    assert wf.Speech(tmp_path, features="whisper", seconds=30).left_out == {"shorter than a frame": 1}
    with refused("c1", "would not match its text"):
        wf.Speech(tmp_path, features="deepspeech", augment="tempo", seconds=0.6)
    with refused("can take 9.29 s"):
        wf.Loader(wf.Speech(tmp_path, text=None, fixed_size=True, seconds=1, max_frames=800), batch_seconds=5)
