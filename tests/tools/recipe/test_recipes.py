import pytest
from helpers import bits, noise, refused, write_corpus, write_wav

import wavefeed as wf
from wavefeed.effects.overlay import Overlay


@pytest.fixture
def recipe(tmp_path):
    write_corpus(tmp_path / "a, [b]/speech", [3000, 4000, 5000])
    write_wav(tmp_path / "a, [b]/noise/hum.wav", noise(999))
    return tmp_path / "a, [b]/run.yaml"


def test_a_recipe_is_the_same_as_python(recipe):
    recipe.write_bytes(
        """\ufeffcorpus:
  - speech
  - {path: speech/metadata.csv, layout: ljspeech, audio_root: speech/wavs}
speech:
  features: {preset: tacotron2, mels: 40}
  text: {cleaners: basic_cleaners, alphabet: "abcilp 012é"}
  min_seconds: 1e-2
  augment:
    - overlay[source=noise,snr=20:10]
    - volume
loader: {batch_size: 4, seed: 3, epochs: 2, clock: [0.5, 1]}
""".replace("\n", "\r\n").encode()
    )
    overlay = Overlay(source=recipe.parent / "noise", snr="20:10")
    text = wf.Text("basic_cleaners", alphabet="abcilp 012é")
    task = wf.Speech(
        [recipe.parent / "speech"] * 2,
        features=wf.Features.preset("tacotron2", mels=40),
        text=text,
        augment=[overlay, "volume"],
    )
    expected = wf.Loader(task, batch_size=4, seed=3, epochs=2, clock=(0.5, 1))
    assert list(map(bits, wf.Recipe.load(recipe).loader())) == list(map(bits, expected))
    assert len(wf.Recipe.load(recipe).loader(batch_size=1)) == 6


@pytest.mark.parametrize(
    ("text", "fragments"),
    [
        ("", [":1:", "needs a `corpus:`"]),
        ("corpus: speech\nspeach:\n", [":2:", "Did you mean 'speech'"]),
        ("corpus: speech\nspeech:\nloader:\n  seed: 1\n  batchsize: 2\n", [":5:", "Did you mean 'batch_size'"]),
        ("corpus: speech\nspeech:\nloader:\n  seed: 1\n  batch_size: many\n", [":5:", "batch_size must be"]),
        ("corpus: speech\nspeech:\nloader:\n  seed: 1\n  seed: 2\n", [":5:", "given twice"]),
        ("corpus: speech\nspeech:\n  augment:\n    - volume\n    - sped\n", [":5:", "Did you mean 'speed'"]),
        ("corpus: speech\nspeech:\n  augment: [volume[p=1]]\n", [":3:", "quotes"]),
        ("corpus: speech\nspeech:\n  features:\n    n_mels: 3\n", [":4:", "Did you mean 'mels'"]),
        ("speech:\ncorpus: gone\n", [":2:", "gone", "cannot be opened"]),
        ("speech:\ncorpus:\n", [":2:", "Expected a path"]),
        ("corpus: !!python/object/apply:os.getcwd []\n", [":1:", "not valid YAML"]),
        ("corpus: speech\nspeech: !!bool x\n", [":2:", "'x' is no bool"]),
        ("corpus: !!timestamp x\n", [":1:", "'x' is no timestamp"]),
        ("corpus: [!!float '']\n", [":1:", "is no float"]),
    ],
)
def test_errors_name_the_line(recipe, text, fragments):
    recipe.write_text(text)
    with refused(f"{recipe}{fragments[0]}", *fragments[1:]):
        wf.Recipe.load(recipe).loader()


def test_an_unknown_override_is_named(recipe):
    recipe.write_text("corpus: speech\nspeech:\n")
    with refused("Did you mean 'threads'"):
        wf.Recipe.load(recipe).loader(batch_size=2, thread=1)


def test_features_without_a_preset_cover_the_whole_band(clips, tmp_path):
    clips.pack(tmp_path / "clips.pack")
    (tmp_path / "wide.yaml").write_text("corpus: clips.pack\nspeech:\n  features: {rate: 44100}\n")
    batch = wf.Recipe.load(tmp_path / "wide.yaml").loader(batch_size=2).batch(0)
    whole_band = wf.Speech(tmp_path / "clips.pack", features=wf.Features(rate=44100, fmax=22050))
    assert bits(batch) == bits(wf.Loader(whole_band, batch_size=2).batch(0))
