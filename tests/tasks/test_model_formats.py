import librosa
import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from helpers import bits, noise, refused, whole_batch, write_corpus, write_wav

import wavefeed as wf


@pytest.fixture(scope="module")
def librispeech(shared):
    return wf.Corpus.open(shared / "data/librispeech", split="test")


def letters(text):
    return [ord(each) for each in text]


def padded_labels(corpus):
    rows = [letters(text) for text in corpus.table["text"].to_pylist()]
    return [row + [-100] * (max(map(len, rows)) - len(row)) for row in rows]


@pytest.mark.parametrize("device", [{}, {"device": "cpu", "compute": "device"}], ids=["host", "device"])
@pytest.mark.parametrize(
    ("options", "extractor", "key"),
    [
        ({"collate": "whisper"}, transformers.WhisperFeatureExtractor(), "input_features"),
        (
            {"collate": "wav2vec2", "features": None, "attention_mask": True},
            transformers.Wav2Vec2FeatureExtractor(),
            "input_values",
        ),
        (
            {"collate": "wav2vec2", "normalize": False, "attention_mask": True},
            transformers.Wav2Vec2FeatureExtractor(do_normalize=False),
            "input_values",
        ),
    ],
)
def test_batches_equal_those_of_the_models_own_processors(librispeech, options, extractor, key, device):
    ours = whole_batch(wf.Speech(librispeech, text=letters, **options), **device)
    clips = [librispeech.audio(row)[0] for row in range(len(librispeech))]
    padding = "max_length" if key == "input_features" else True
    theirs = extractor(clips, sampling_rate=16000, padding=padding, return_attention_mask=True, return_tensors="np")
    assert list(ours) == [key, "attention_mask", "labels", "text", "ids", "repeat"]
    np.testing.assert_allclose(ours[key], theirs[key], rtol=0, atol=2e-3)
    np.testing.assert_array_equal(ours["attention_mask"], theirs["attention_mask"])
    assert ours["labels"].tolist() == padded_labels(librispeech)


def test_wav2vec2_gets_its_own_rate(clips):
    batch = whole_batch(wf.Speech(clips, collate="wav2vec2", text=wf.Text(), attention_mask=True))
    assert batch["attention_mask"].sum(1) == pytest.approx(clips.table["frames"].to_numpy() * 16000 / 22050, abs=1)


def test_wav2vec2_s_mask_and_scaling_are_as_its_processor_says(librispeech):
    base = transformers.Wav2Vec2Processor.from_pretrained("facebook/wav2vec2-base-960h")
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True, do_normalize=False)
    other = transformers.Wav2Vec2Processor(extractor, base.tokenizer)
    one = librispeech.filter(np.arange(len(librispeech)) == 0)
    for text, processor in ((base, base), (base.tokenizer, base), (other, other)):
        ours = whole_batch(wf.Speech(one, collate="wav2vec2", text=text))
        theirs = processor.feature_extractor(one.audio(0)[0], sampling_rate=16000, return_tensors="np")
        assert ours.keys() - {"labels", "text", "ids", "repeat"} == set(theirs)
        np.testing.assert_allclose(ours["input_values"], theirs["input_values"], rtol=0, atol=1e-4)


@pytest.fixture(scope="module")
def whisper_tokenizer():
    return transformers.AutoTokenizer.from_pretrained("openai/whisper-tiny", language="en", task="transcribe")


@pytest.mark.slow
def test_whisper_s_decoder_reads_just_what_its_tokenizer_wrote(librispeech, whisper_tokenizer):
    model, inputs = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny"), {}
    model.model.decoder.register_forward_pre_hook(lambda _, __, given: inputs.update(given), with_kwargs=True)
    one = librispeech.filter(np.arange(len(librispeech)) == 0)
    written = whisper_tokenizer(one.table["text"][0].as_py())["input_ids"]
    batch = whole_batch(wf.Speech(one, collate="whisper", text=whisper_tokenizer), device="cpu")
    with torch.no_grad():
        model(batch["input_features"], labels=batch["labels"])
    assert inputs["input_ids"].tolist() == [written[:-1]]
    for text in (lambda _: written, lambda _: written[1:], lambda text: whisper_tokenizer(text)["input_ids"]):
        assert whole_batch(wf.Speech(one, collate="whisper", text=text))["labels"].tolist() == [written[1:]]
    fixed = wf.Speech(one, collate="whisper", text=whisper_tokenizer, fixed_size=True, max_tokens=448, token_pad=0)
    assert whole_batch(fixed)["labels"].tolist() == [written[1:] + [0] * (449 - len(written))]


def test_clips_with_more_labels_than_whisper_takes_are_left_out(tmp_path, whisper_tokenizer):
    texts = ["नमस्ते " * 102, "a" + " a" * 443, "a" + " a" * 444, "short"]  # Four more labels are special tokens.
    write_corpus(tmp_path, [900] * 4, texts, 16000)
    for text in (whisper_tokenizer, lambda text: whisper_tokenizer(text)["input_ids"]):
        task = wf.Speech(tmp_path, collate="whisper", text=text)
        batch = whole_batch(task)
        assert (task.left_out, batch["ids"], batch["labels"].shape) == ({"max_tokens": 2}, ["c1", "c3"], (2, 448))


@pytest.mark.parametrize("device", [{}, {"device": "cpu", "compute": "device"}], ids=["host", "device"])
def test_packed_rows_are_the_padded_ones_end_to_end(pack, device):
    options = {"augment": ["speed", "noise", "spec_augment"], "audio": True, "extra_features": {"linear": "linear"}}
    padded, packed = (whole_batch(wf.Speech(pack, collate=each, **options), **device) for each in ("default", "packed"))
    for key, stem in (("features", "feature"), ("tokens", "token"), ("audio", "audio"), ("linear", "linear")):
        rows = [row[..., :length] for row, length in zip(padded[key], padded[f"{stem}_lengths"], strict=True)]
        np.testing.assert_array_equal(packed[key], np.concatenate(rows, axis=-1))
        assert packed[f"{stem}_offsets"].tolist() == [0, *np.cumsum([row.shape[-1] for row in rows])]


def test_extra_features_are_those_of_the_augmented_audio_without_the_masks(pack):
    effects = ["speed", "noise", "time_mask[size=50]", "spec_augment"]
    batch = whole_batch(wf.Speech(pack, augment=effects, audio=True, extra_features={"linear": "linear"}))
    assert bits(batch, but=["linear", "linear_lengths"]) == bits(
        whole_batch(wf.Speech(pack, augment=effects, audio=True))
    )
    for samples, length, linear in zip(batch["audio"], batch["audio_lengths"], batch["linear"], strict=True):
        expected = np.abs(librosa.stft(samples[:length], n_fft=1024, hop_length=256, pad_mode="reflect"))
        np.testing.assert_allclose(
            linear, np.pad(expected, ((0, 0), (0, linear.shape[1] - expected.shape[1]))), atol=1e-3
        )


@pytest.mark.parametrize("trim_db", [20, 45])
def test_ends_are_trimmed_as_librosa_trims_them(librispeech, trim_db):
    loader = wf.Loader(wf.Speech(librispeech, features=None, trim_db=trim_db), batch_size=99, shuffle=False)
    batch, trimmed = loader.batch(0), 0
    for row, notes in enumerate(loader.explain(0)):
        expected, (start, _) = librosa.effects.trim(librispeech.audio(row)[0], top_db=trim_db)
        np.testing.assert_array_equal(batch["audio"][row, : batch["audio_lengths"][row]], expected)
        assert notes["start"] == start
        trimmed += start > 0
    assert trimmed


def test_limits_and_crops_see_the_trimmed_clip(tmp_path):
    write_corpus(tmp_path, [100, 100])
    write_wav(tmp_path / "wavs/c0.wav", np.pad(noise(8192), 40960))
    write_wav(tmp_path / "wavs/c1.wav", np.zeros(9000))
    task = wf.Speech(tmp_path, features=None, text=None, trim_db=40, max_seconds=1, seconds=0.1)
    assert task.left_out == {"empty": 1}
    assert all(wf.Loader(task, batch_size=1).batch(number)["audio"].any() for number in range(20))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"collate": "whisper", "features": "kaldi"}, "that model's features"),
        ({"collate": "wav2vec2", "features": "kaldi"}, "features=None"),
        ({"collate": "whisper", "features": "tacotron2"}, "that model's features"),
        ({"collate": "wav2vec2", "features": "tacotron2"}, "features=None"),
        ({"collate": "whisper"}, "its tokenizer"),
        ({"collate": "whisper", "text": wf.Text()}, "its tokenizer"),
        ({"collate": "wav2vec2"}, "its tokenizer"),
        ({"collate": "wav2vec2", "text": letters}, "cannot tell"),
        ({"collate": "wav2vec2", "text": None}, "cannot tell"),
        ({"normalize": True}, "wav2vec2"),
        ({"attention_mask": True}, "goes with collate"),
        ({"collate": "packed", "gate": True}, "no padding"),
        ({"normalize": False}, "wav2vec2"),
        ({"extra_features": {"tokens": "linear"}}, "use already"),
        ({"extra_features": {"fbank": "kaldi"}}, "16000 Hz"),
        ({"extra_features": "linear"}, "must map"),
        ({"collate": "whisper", "text": letters, "columns": ["labels"]}, "key 'labels' already"),
    ],
)
def test_options_that_do_not_go_together_are_refused(clips, options, words):
    with refused(words):
        wf.Speech(clips.with_column("labels", pa.array(range(len(clips)))), **options)
