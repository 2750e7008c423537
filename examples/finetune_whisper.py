"""Fine-tune Whisper on any speech corpus. It needs the transformers package.

python examples/finetune_whisper.py LJSpeech-1.1 tuned --language en
"""

import argparse
from collections.abc import Sequence

import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import wavefeed as wf

IGNORED = -100  # The label that the loss leaves out.
EFFECTS = ["speed[factor=1~0.1]", "noise[snr=25~10,p=0.5]", "time_mask[n=2,size=50~50]"]
MOST_SECONDS = 27  # Slowed down, a clip must still fit the model's 30.


def main(arguments: Sequence[str] | None = None) -> list[float]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", help="a folder, a manifest or a pack with transcripts")
    parser.add_argument("out", help="a folder for the tuned model")
    parser.add_argument("--split", help="if the corpus has several")
    parser.add_argument("--model", default="openai/whisper-tiny", help="a multilingual one")
    parser.add_argument("--language", default="en")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=4)
    options = parser.parse_args(arguments)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor = WhisperProcessor.from_pretrained(options.model, language=options.language, task="transcribe")
    model = WhisperForConditionalGeneration.from_pretrained(options.model).to(device).train()

    def labels(text: str) -> list[int]:
        return processor.tokenizer(f" {text}")["input_ids"][1:]  # The model puts the start token back.

    task = wf.Speech(
        wf.Corpus.open(options.corpus, split=options.split),
        features=wf.Features.preset("whisper", mels=model.config.num_mel_bins),
        text=labels,
        token_pad=IGNORED,
        augment=EFFECTS,
        max_seconds=MOST_SECONDS,
        max_tokens=model.config.max_target_positions,
    )
    loader = wf.Loader(task, batch_size=options.batch_size, batches_per_epoch=options.steps, device=device)

    optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-5), []
    for step, batch in enumerate(loader):
        loss = model(input_features=batch["features"], labels=batch["tokens"]).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        print(f"step {step}: loss {losses[-1]:.3f}")
    model.save_pretrained(options.out)
    processor.save_pretrained(options.out)
    return losses


if __name__ == "__main__":
    main()
