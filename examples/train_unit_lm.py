"""Turn speech into clusters of wav2vec 2.0, and train a small language model on those alone. Two cores are enough.

    python examples/train_unit_lm.py LibriSpeech runs/units

It is scored on speakers that it never heard. Run it again, and the units are not made anew.
"""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from scipy.cluster.vq import kmeans2

import wavefeed as wf
from wavefeed.huggingface import Trainer, padding_free

MODEL, LAYERS, UNITS, RATE_HZ, FRAME_HZ = "facebook/wav2vec2-base-960h", 6, 32, 16000, 50


def unit_maker(corpus: wf.Corpus) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Its clusters come from a batch of this corpus."""
    model = transformers.Wav2Vec2Model.from_pretrained(MODEL, num_hidden_layers=LAYERS)

    @torch.no_grad()
    def states(audio: torch.Tensor) -> torch.Tensor:
        return model((audio - audio.mean()) / audio.std()).last_hidden_state[0]

    crops = wf.Examples(corpus, {"audio": wf.Audio(seconds=2, pad="repeat")}, rate=RATE_HZ)
    sample = torch.cat([*map(states, wf.Loader(crops, batch_size=32, device="cpu").batch(0)["audio"])])
    centres = torch.from_numpy(kmeans2(sample.numpy(), UNITS, minit="points", seed=0)[0])

    def units(batch: dict[str, Any]) -> dict[str, Any]:
        """Clip by clip, since padding would change this model's outputs."""
        clips = (audio[:, :length] for audio, length in zip(batch["audio"], batch["audio_lengths"], strict=True))
        return {"units": [torch.cdist(states(audio), centres).argmin(1).short() for audio in clips]}

    return units


def loader_of(folder: str) -> wf.Loader:
    """No audio is opened."""
    units = wf.Corpus.open(folder).with_frames("units", rate=FRAME_HZ)
    crop = wf.Audio(seconds=2, by="second")
    task = wf.Examples(units, {"input_ids": crop.frames("units")}, pad={"input_ids": wf.Padding(packed=True)})
    return wf.Loader(task, batch_tokens=1000, transform=padding_free)


def main(arguments: Sequence[str] | None = None) -> tuple[float, float]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech", help="a corpus with several speakers")
    parser.add_argument("out", help="a folder for the units and the trainer")
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args(arguments)

    parts = wf.Corpus.open(options.speech, split="all").split({"train": 0.75, "test": 0.25}, by="speaker")
    units = unit_maker(parts["train"])
    for name, part in parts.items():
        part.map(units, f"{options.out}/{name}-units", rate=RATE_HZ, device="cpu")
    train, test = (loader_of(f"{options.out}/{name}-units") for name in parts)

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=UNITS, use_cache=False, **sizes))
    settings = transformers.TrainingArguments(
        options.out, max_steps=options.steps, learning_rate=1e-2, save_strategy="no", report_to=[], disable_tqdm=True
    )
    trainer = Trainer(model, settings, train_dataset=train, eval_dataset=test)
    trainer.train()
    counts, held_out = (np.concatenate([batch["input_ids"][0] for batch in loader]) for loader in (train, test))
    shares = (np.bincount(counts, minlength=UNITS) + 1) / (len(counts) + UNITS)
    by_frequency, trained = float(-np.log(shares[held_out]).mean()), trainer.evaluate()["eval_loss"]
    print(f"Nats a unit for held-out speakers: {by_frequency:.2f} by their frequencies, {trained:.2f} by the model")
    return by_frequency, trained


if __name__ == "__main__":
    main()
