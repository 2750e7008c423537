import runpy
from pathlib import Path

import jiwer
import numpy as np
import pytest
import torch

import wavefeed as wf

EXAMPLES = Path(__file__).parents[1] / "examples"

pytestmark = pytest.mark.slow


def test_the_recogniser_learns_the_clips_that_it_trains_on(shared):
    example = runpy.run_path(f"{EXAMPLES}/train_recogniser.py")
    assert [example["edit_distance"](*pair) for pair in (("kitten", "sitting"), ("", "ab"), ("ab", ""))] == [3, 2, 2]
    assert example["main"]([str(shared / "data/ljspeech")]) < 0.2


@pytest.fixture(scope="module")
def short_clips(shared, tmp_path_factory):
    """LibriSpeech's, as a corpus and packed."""
    corpus, folder = wf.Corpus.open(shared / "data/librispeech"), tmp_path_factory.mktemp("librispeech")
    corpus = corpus.with_column("split", ["all"] * len(corpus))
    return corpus.filter(corpus.table["frames"].to_numpy() < 4 * 16000).pack(folder), folder


def losses_of(trainer):
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def test_whisper_is_tuned_and_scores_as_through_its_own_processor(short_clips, tmp_path):
    corpus, folder = short_clips
    main = runpy.run_path(f"{EXAMPLES}/finetune_whisper.py")["main"]
    trainer = main([str(folder), str(tmp_path), "--steps=2", "--batch-size=1"])
    processor, model = trainer.processing_class, trainer.model
    assert len(losses_of(trainer)) == 2

    task = wf.Speech(corpus, collate="whisper", text=lambda text: processor.tokenizer(f" {text.capitalize()}."))
    ours = trainer.predict(wf.Loader(task, batch_size=4, shuffle=False))
    assert ours.metrics["test_loss"] < 2.5  # With its start token twice, or a wrong prompt, it is far higher.
    clips = [corpus.audio(row)[0] for row in range(len(corpus))]
    inputs = processor(clips, sampling_rate=16000, return_attention_mask=True, return_tensors="pt")
    heard = processor.batch_decode(model.generate(**inputs), skip_special_tokens=True)
    texts = corpus.table["text"].to_pylist(), heard
    theirs = jiwer.wer(*([processor.tokenizer.basic_normalize(text).strip() for text in each] for each in texts))
    assert ours.metrics["test_wer"] == theirs < 0.3


def test_wav2vec2_is_tuned_and_scores_as_through_its_own_processor(short_clips, tmp_path):
    corpus, folder = short_clips
    main = runpy.run_path(f"{EXAMPLES}/finetune_wav2vec2.py")["main"]
    trainer = main([str(folder), str(tmp_path), "--steps=2", "--batch-seconds=5"])
    processor, model = trainer.processing_class, trainer.model.eval()
    assert len(losses_of(trainer)) == 2
    assert np.max(losses_of(trainer)) < 2

    ours = trainer.evaluate(wf.Loader(wf.Speech(corpus, collate="wav2vec2", text=processor.tokenizer), batch_size=1))
    with torch.no_grad():
        inputs = (
            processor(corpus.audio(row)[0], sampling_rate=16000, return_tensors="pt") for row in range(len(corpus))
        )
        heard = [processor.decode(model(**each).logits[0].argmax(-1)) for each in inputs]
    assert ours["eval_wer"] == jiwer.wer(corpus.table["text"].to_pylist(), heard) < 0.2


def test_the_classifier_knows_the_speakers_of_clips_that_it_has_not_heard(shared, ljspeech, tmp_path):
    """Five speakers. The six held-out clips are of three of them."""
    corpus = wf.Corpus.open(shared / "data/librispeech") + ljspeech.filter(np.arange(len(ljspeech)) < 3)
    speakers = [speaker or "LJ" for speaker in corpus.table["speaker"].to_pylist()]
    corpus.with_column("split", ["all"] * len(corpus)).with_column("speaker", speakers).pack(tmp_path, rate=16000)
    assert runpy.run_path(f"{EXAMPLES}/train_classifier.py")["main"]([str(tmp_path), "speaker"]) > 0.8


def test_the_transcriber_beats_the_same_run_with_unmoved_labels(shared, tmp_path):
    main = runpy.run_path(f"{EXAMPLES}/train_transcriber.py")["main"]
    arguments = [str(shared / "data/midi/maestro"), str(tmp_path), "--seconds=40", "--steps=300"]
    assert main(arguments) > main([*arguments, "--unmoved"]) + 0.2


@pytest.mark.slow
def test_the_enhancer_helps_with_speakers_and_noises_that_it_never_heard(shared):
    main = runpy.run_path(str(Path(__file__).parents[1] / "examples/train_enhancer.py"))["main"]
    assert main([str(shared / "data/librispeech"), str(shared / "data/noise"), "--steps", "120"]) > 1


def test_the_speech_language_model_learns(shared, tmp_path):
    main = runpy.run_path(f"{EXAMPLES}/train_speech_lm.py")["main"]
    before, after = main([str(shared / "data/librispeech"), str(tmp_path), "--steps=8", "--max-seconds=4"])
    assert after < before - 0.3


def test_the_model_of_units_predicts_those_of_held_out_speakers(shared, tmp_path):
    main = runpy.run_path(f"{EXAMPLES}/train_unit_lm.py")["main"]
    by_frequency, trained = main([str(shared / "data/librispeech"), str(tmp_path), "--steps=100"])
    assert trained < by_frequency - 0.5
