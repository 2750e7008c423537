"""Teach a small instruction model to hear through Whisper's encoder. Two cores are enough.

    python examples/train_speech_lm.py LibriSpeech runs/speech-lm

It asks for each clip's transcript, and trains only the layer between the two models.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import torch
import transformers

import wavefeed as wf
from wavefeed.huggingface import Trainer, chat

LISTENER, TALKER, AUDIO = "openai/whisper-tiny", "HuggingFaceTB/SmolLM2-135M-Instruct", "<|audio|>"
POOLED = 4  # Frames of the encoder for each placeholder. Each of those covers two frames of features.


class SpeechModel(torch.nn.Module):
    def __init__(self, audio_id: int) -> None:
        super().__init__()
        self.encoder = transformers.WhisperModel.from_pretrained(LISTENER).encoder.requires_grad_(False)
        self.talker = transformers.AutoModelForCausalLM.from_pretrained(TALKER, dtype=torch.float32).requires_grad_(
            False
        )
        self.projection = torch.nn.Linear(self.encoder.config.d_model, self.talker.config.hidden_size)
        self.audio_id = audio_id

    def forward(
        self, input_ids: Any, attention_mask: Any, labels: Any, mel: Any, mel_lengths: Any, **others: Any
    ) -> Any:
        is_audio = input_ids == self.audio_id
        inputs = self.talker.get_input_embeddings()(input_ids.masked_fill(is_audio, 0))
        heard = self.encoder(mel).last_hidden_state.unflatten(1, (-1, POOLED)).mean(2)
        is_real = torch.arange(heard.shape[1], device=heard.device) * 2 * POOLED < mel_lengths[:, None]
        inputs = inputs.masked_scatter(is_audio[..., None], self.projection(heard[is_real]))
        return {"loss": self.talker(inputs_embeds=inputs, attention_mask=attention_mask, labels=labels).loss}


def loader_of(corpus: wf.Corpus, tokenizer: Any, max_seconds: float, effects: Sequence[str] = ()) -> wf.Loader:
    question = {"role": "user", "content": f"{AUDIO} What is said?"}
    answers = ({"role": "assistant", "content": text.capitalize()} for text in corpus.table["text"].to_pylist())
    talks = corpus.with_column("messages", [[question, answer] for answer in answers])
    mel = wf.Audio(seconds=30, max_seconds=max_seconds).apply(effects).features("whisper")
    task = wf.Examples(talks, {"mel": mel, "input_ids": chat(tokenizer, mel, stride=2 * POOLED)})
    return wf.Loader(task, batch_tokens=400, batch_size=2, shuffle=bool(effects))


def main(arguments: Sequence[str] | None = None) -> tuple[float, float]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech", help="a corpus with transcripts")
    parser.add_argument("out", help="a folder for the trainer")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--max-seconds", type=float, default=12)
    options = parser.parse_args(arguments)

    tokenizer = transformers.AutoTokenizer.from_pretrained(TALKER)
    tokenizer.add_tokens([AUDIO], special_tokens=True)
    parts = wf.Corpus.open(options.speech, split="all").split({"train": 0.7, "test": 0.3})
    train = loader_of(parts["train"], tokenizer, options.max_seconds, ["speed[factor=0.9..1.1]"])
    test = loader_of(parts["test"], tokenizer, options.max_seconds)

    torch.manual_seed(0)
    settings = transformers.TrainingArguments(
        options.out, max_steps=options.steps, learning_rate=3e-3, save_strategy="no", report_to=[], disable_tqdm=True
    )
    model = SpeechModel(tokenizer.convert_tokens_to_ids(AUDIO))
    trainer = Trainer(model, settings, train_dataset=train, eval_dataset=test)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    after = trainer.evaluate()["eval_loss"]
    print(f"Loss on the answers to held-out clips: {before:.2f} before, {after:.2f} after")
    return before, after


if __name__ == "__main__":
    main()
