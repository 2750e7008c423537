"""Conversations, their chat template, and sequences without padding."""

import json

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from helpers import noise, refused, whole_batch, write_wav

import wavefeed as wf
from wavefeed.huggingface import chat, padding_free

SAMPLES = {"a.wav": 16000, "b.wav": 8100}
ANSWERS = [
    {"role": "assistant", "content": "Noise."},
    {"role": "user", "content": "Sure?"},
    {"role": "assistant", "content": "Yes"},
]
PLAIN = {"id": "plain", "messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]}
FORMS = {
    "qwen2": {
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "audio", "audio_url": "a.wav"},
                    {"type": "text", "text": " or "},
                    {"type": "audio", "audio": "b.wav"},
                ],
            },
            *ANSWERS,
        ]
    },
    "qwen": {"messages": [{"role": "user", "content": "<audio>a.wav</audio> or <audio>b.wav</audio>"}, *ANSWERS]},
    "ultravox": {
        "messages": [{"role": "user", "content": "<|audio|> or <|audio|>"}, *ANSWERS],
        "audios": ["a.wav", "b.wav"],
    },
    "nemo": {
        "conversations": [
            {"from": "User", "type": "audio", "value": "a.wav", "duration": 1.0},
            {"from": "User", "type": "text", "value": "or"},
            {"from": "User", "type": "audio", "value": "b.wav"},
            *({"from": each["role"].title(), "type": "text", "value": each["content"]} for each in ANSWERS),
        ]
    },
}


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.add_tokens(["<|audio|>"], special_tokens=True)
    return tokenizer


@pytest.fixture
def opened(tmp_path):
    for name, samples in SAMPLES.items():
        write_wav(tmp_path / name, noise(samples), 16000)

    def of(*rows, **options):
        (tmp_path / "talks.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return wf.Corpus.open(tmp_path / "talks.jsonl", **options)

    return of


def task_of(corpus, tokenizer, effects=(), **options):
    heard = wf.Audio(column="messages", seconds=30).apply(effects).features("whisper")
    return wf.Examples(corpus, {"input_features": heard, "input_ids": chat(tokenizer, heard, stride=2)}, **options)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_template_s_ids_with_a_placeholder_for_each_frame(opened, tokenizer, form):
    batch = whole_batch(task_of(opened(PLAIN, FORMS[form]), tokenizer, "speed[factor=0.5]"))
    assert (batch["input_features"].shape, batch["input_features_counts"].tolist()) == ((2, 80, 3000), [0, 2])
    first, second = (-(-length // 2) for length in batch["input_features_lengths"])
    assert (first, second) == (100, 51)
    messages = [{"role": "user", "content": f"{'<|audio|>' * first} or {'<|audio|>' * second}"}, *ANSWERS]
    for row, (turns, said) in enumerate(
        [(PLAIN["messages"], "Hi<|im_end|>"), (messages, "Noise.<|im_end|>Yes<|im_end|>")]
    ):
        ids, labels = batch["input_ids"][row], batch["labels"][row]
        assert ids[batch["attention_mask"][row] == 1].tolist() == tokenizer.apply_chat_template(turns)["input_ids"]
        assert tokenizer.decode(labels[labels != -100]) == said
        assert (ids == labels)[labels != -100].all()


def test_tables_in_memory_and_a_row_s_own_audio(opened, tokenizer, tmp_path):
    from_file = whole_batch(task_of(opened(FORMS["ultravox"]), tokenizer))
    table = pa.Table.from_pylist([FORMS["ultravox"] | {"audios": [str(tmp_path / name) for name in SAMPLES]}])
    assert np.array_equal(whole_batch(task_of(wf.Corpus.open(table), tokenizer))["input_ids"], from_file["input_ids"])
    own = opened({"audio": "a.wav", "messages": [{"role": "user", "content": "<|audio|>"}]})
    batch = whole_batch(
        wf.Examples(own, {"input_ids": chat(tokenizer, wf.Audio(), stride=lambda samples: samples // 320)})
    )
    assert tokenizer.decode(batch["input_ids"][0]).endswith(f"\n{'<|audio|>' * 50}<|im_end|>\n<|im_start|>assistant\n")


def test_a_template_that_writes_audio_itself(opened, tokenizer, monkeypatch):
    parts = "{% for p in m.content %}{{ '[<|audio|>]' if p.type == 'audio' else p.text }}{% endfor %}"
    turn = f"{{{{ m.role }}}}: {{% if m.content is string %}}{{{{ m.content | trim }}}}{{% else %}}{parts}{{% endif %}}"
    monkeypatch.setattr(tokenizer, "chat_template", f"{{% for m in messages %}}{turn}<|im_end|>{{% endfor %}}")
    batch = whole_batch(task_of(opened(FORMS["qwen"]), tokenizer))
    assert tokenizer.decode(batch["input_ids"][0]).startswith(f"user: [{'<|audio|>' * 50}] or [")
    assert tokenizer.decode(batch["labels"][batch["labels"] > 0]) == " Noise.<|im_end|> Yes<|im_end|>"


def test_nemo_s_part_of_a_file_and_splits_that_share_none(opened):
    turn = {"from": "User", "type": "audio", "value": "a.wav", "offset": 0.25, "duration": 0.5}
    corpus = opened({"conversations": [turn]}, FORMS["qwen"], PLAIN)
    batch = whole_batch(wf.Examples(corpus, {"audio": wf.Audio(column="audios")}))
    assert batch["audio_lengths"].tolist() == [8000, 16000, 8100]
    assert np.array_equal(batch["audio"][0, 0, :8000], batch["audio"][1, 0, 4000:12000])
    for seed in range(4):
        assert ["plain"] in [
            part.table["id"].to_pylist() for part in corpus.split({"a": 0.5, "b": 0.5}, seed=seed).values()
        ]


def test_faults_name_their_line(opened, tokenizer):
    with refused("talks.jsonl:2", "marks 2", "lists 1"):
        opened(PLAIN, FORMS["ultravox"] | {"audios": ["a.wav"]})
    with refused("talks.jsonl:1", "asistant"):
        opened({"messages": [{"role": "asistant", "content": "Hi"}]})
    with refused("talks.jsonl:1", "c.wav"):
        opened(FORMS["ultravox"] | {"audios": ["a.wav", "c.wav"]})
    assert len(opened(PLAIN, {"messages": [{"role": "user", "content": [{"type": "image"}]}]}, on_error="skip")) == 1
    with refused("marks 2", "has 0"):
        whole_batch(wf.Examples(opened(FORMS["qwen"]), {"input_ids": chat(tokenizer)}))
    with refused("<|AUDIO|>", "add_tokens"):
        wf.Examples(
            opened(FORMS["qwen"]), {"ids_": chat(tokenizer, wf.Audio(column="audios"), audio_token="<|AUDIO|>")}
        )


@pytest.mark.parametrize("device", [None, "cpu"])
def test_packed_conversations_fill_their_budget_as_transformers_flattens_them(opened, tokenizer, device):
    rng = np.random.default_rng(0)
    talks = [
        [
            {"role": "user", "content": "<audio>b.wav</audio>" * rng.integers(3)},
            {"role": "assistant", "content": "so " * rng.integers(1, 200)},
        ]
        for _ in range(600)
    ]
    corpus, heard = opened(*({"messages": each} for each in talks)), wf.Audio(column="messages").features("kaldi")
    fields = {"fbank": heard, "input_ids": chat(tokenizer, heard, stride=4)}
    task = wf.Examples(corpus, fields, pad={"input_ids": wf.Padding(packed=True)})
    batches = list(wf.Loader(task, batch_tokens=2048, transform=padding_free, device=device))
    sizes = [batch["input_ids"].shape[1] for batch in batches]
    assert 0.97 * 2048 < np.mean(sorted(sizes)[1:]) <= max(sizes) <= 2048
    padded = whole_batch(wf.Examples(corpus, fields))
    rows = [padded["ids"].index(name) for name in batches[0]["ids"]]
    examples = [
        {key: padded[key][row, : padded["input_ids_lengths"][row]].tolist() for key in ("input_ids", "labels")}
        for row in rows
    ]
    for key, theirs in transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)(examples).items():
        ours = torch.as_tensor(batches[0][key])
        assert (ours.dtype, ours.tolist()) == (torch.as_tensor(theirs).dtype, torch.as_tensor(theirs).tolist())
