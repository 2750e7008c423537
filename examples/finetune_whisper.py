"""Fine-tune Whisper on any speech corpus with Seq2SeqTrainer. It needs the `transformers` extra and jiwer.

    python examples/finetune_whisper.py LJSpeech-1.1 tuned --language en

Run the same line again after a crash, and it goes on from the latest checkpoint. For several GPUs, start it with
torchrun.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jiwer
import numpy as np
import transformers

import wavefeed as wf
from wavefeed.huggingface import Seq2SeqTrainer

EFFECTS = ["speed[factor=0.9|1|1.1]", "noise[snr=15..35,p=0.5]", "spec_augment[time_share=0.1]"]
MOST_SECONDS = 26  # Slowed down, a clip must still fit the model's 30.


def word_error_rate(tokenizer: transformers.WhisperTokenizer, predictions: np.ndarray, labels: np.ndarray) -> float:
    """Without case and punctuation."""
    heard, said = (
        tokenizer.batch_decode(np.where(ids < 0, tokenizer.pad_token_id, ids), skip_special_tokens=True)
        for ids in (predictions, labels)
    )
    return jiwer.wer(*([tokenizer.basic_normalize(text).strip() for text in texts] for texts in (said, heard)))


def main(arguments: Sequence[str] | None = None) -> Seq2SeqTrainer:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="a folder, a manifest or a pack with transcripts; a tenth is held out")
    parser.add_argument("out", type=Path, help="a folder for checkpoints and the tuned model")
    parser.add_argument("--split", help="if the corpus has several")
    parser.add_argument("--model", default="openai/whisper-tiny", help="a multilingual one")
    parser.add_argument("--language", default="en")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=4)
    options = parser.parse_args(arguments)

    processor = transformers.WhisperProcessor.from_pretrained(
        options.model, language=options.language, task="transcribe"
    )
    model = transformers.WhisperForConditionalGeneration.from_pretrained(options.model)
    model.generation_config.update(language=options.language, task="transcribe")

    parts = wf.Corpus.open(options.corpus, split=options.split).split({"train": 0.9, "dev": 0.1})
    features = wf.Features.preset("whisper", mels=model.config.num_mel_bins)
    common = {
        "collate": "whisper",
        "features": features,
        "text": lambda text: processor.tokenizer(f" {text}"),
        "max_seconds": MOST_SECONDS,
    }
    train = wf.Loader(wf.Speech(parts["train"], augment=EFFECTS, **common), batch_size=options.batch_size)
    dev = wf.Loader(wf.Speech(parts["dev"], **common), batch_size=options.batch_size, shuffle=False)

    settings = {"max_steps": options.steps, "learning_rate": 1e-5, "logging_steps": 1, "save_steps": 100}
    trainer = Seq2SeqTrainer(
        model,
        transformers.Seq2SeqTrainingArguments(options.out, predict_with_generate=True, report_to=[], **settings),
        train_dataset=train,
        eval_dataset=dev,
        processing_class=processor,
        compute_metrics=lambda each: {"wer": word_error_rate(processor.tokenizer, each.predictions, each.label_ids)},
    )
    trainer.train(resume_from_checkpoint=any(options.out.glob("checkpoint-*")))
    trainer.save_model()
    print(f"Word error rate on the held-out clips: {trainer.evaluate()['eval_wer']:.1%}")
    return trainer


if __name__ == "__main__":
    main()
