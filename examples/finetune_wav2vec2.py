"""Fine-tune wav2vec 2.0 with CTC on an English speech corpus. It needs the `transformers` extra and jiwer.

    python examples/finetune_wav2vec2.py LibriSpeech tuned --split train

Run the same line again after a crash, and it goes on from the latest checkpoint. For several GPUs, start it with
torchrun.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import jiwer
import numpy as np
import torch
import transformers

import wavefeed as wf
from wavefeed.huggingface import Trainer

EFFECTS = ["speed[factor=0.9|1|1.1]", "noise[snr=15..35,p=0.5]"]


def word_error_rate(tokenizer: transformers.Wav2Vec2CTCTokenizer, best_ids: np.ndarray, labels: np.ndarray) -> float:
    best_ids, labels = (np.where(ids < 0, tokenizer.pad_token_id, ids) for ids in (best_ids, labels))
    return jiwer.wer(tokenizer.batch_decode(labels, group_tokens=False), tokenizer.batch_decode(best_ids))


def main(arguments: Sequence[str] | None = None) -> Trainer:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="a folder, a manifest or a pack with transcripts; a tenth is held out")
    parser.add_argument("out", type=Path, help="a folder for checkpoints and the tuned model")
    parser.add_argument("--split", help="if the corpus has several")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-seconds", type=float, default=60)
    options = parser.parse_args(arguments)

    processor = transformers.Wav2Vec2Processor.from_pretrained(options.model)
    # This checkpoint lacks the vector that the model's own time masks are filled with.
    model = transformers.Wav2Vec2ForCTC.from_pretrained(options.model, ctc_loss_reduction="mean", mask_time_prob=0.0)
    model.freeze_feature_encoder()

    def letters(text: str) -> list[int]:
        return processor.tokenizer(" ".join(re.findall(r"[A-Z']+", text.upper())))["input_ids"]

    parts = wf.Corpus.open(options.corpus, split=options.split).split({"train": 0.9, "dev": 0.1})
    common = {"collate": "wav2vec2", "text": letters, "max_seconds": 0.85 * options.batch_seconds}
    train = wf.Loader(wf.Speech(parts["train"], augment=EFFECTS, **common), batch_seconds=options.batch_seconds)
    # The base model normalises over time, padding included, so a clip is scored best by itself.
    dev = wf.Loader(wf.Speech(parts["dev"], **common), batch_size=1, shuffle=False)

    settings = {"max_steps": options.steps, "learning_rate": 1e-5, "logging_steps": 1, "save_steps": 100}
    trainer = Trainer(
        model,
        transformers.TrainingArguments(options.out, report_to=[], **settings),
        train_dataset=train,
        eval_dataset=dev,
        processing_class=processor,
        preprocess_logits_for_metrics=lambda logits, labels: torch.argmax(logits, -1),
        compute_metrics=lambda each: {"wer": word_error_rate(processor.tokenizer, each.predictions, each.label_ids)},
    )
    trainer.train(resume_from_checkpoint=any(options.out.glob("checkpoint-*")))
    trainer.save_model()
    print(f"Word error rate on the held-out clips: {trainer.evaluate()['eval_wer']:.1%}")
    return trainer


if __name__ == "__main__":
    main()
