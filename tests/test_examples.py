import runpy
from pathlib import Path

import pytest
import transformers

EXAMPLES = Path(__file__).parents[1] / "examples"

pytestmark = pytest.mark.slow


def test_the_recogniser_learns_the_clips_that_it_trains_on(shared):
    example = runpy.run_path(f"{EXAMPLES}/train_recogniser.py")
    assert [example["edit_distance"](*pair) for pair in (("kitten", "sitting"), ("", "ab"), ("ab", ""))] == [3, 2, 2]
    assert example["main"]([str(shared / "data/ljspeech")]) < 0.2


def test_whisper_is_tuned_from_a_loss_that_shows_the_labels_fit(ljspeech, tmp_path):
    ljspeech.filter([row == 0 for row in range(len(ljspeech))]).pack(tmp_path / "pack")
    main = runpy.run_path(f"{EXAMPLES}/finetune_whisper.py")["main"]
    first, second = main([str(tmp_path / "pack"), str(tmp_path / "tuned"), "--steps=2"])
    assert second < first < 2
    assert transformers.WhisperForConditionalGeneration.from_pretrained(tmp_path / "tuned").config.num_mel_bins == 80
