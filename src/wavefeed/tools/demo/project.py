"""The demo's files: corpora, packs and recipes."""

from pathlib import Path

from wavefeed.corpus.corpus import Corpus
from wavefeed.errors import WavefeedError
from wavefeed.tools.demo.corpora import write_noise, write_pieces, write_songs, write_speech

_CLIPS = 256
_SONGS = 6
_PIECES = 12
_SPEECH = """\
corpus: speech.pack
speech:
  features: tacotron2
  text: english_cleaners
  augment:
    - "overlay[source=noise,snr=15..25:5..15,p=0.5]"
    - "volume[dbfs=-18..-8]"
    - "frequency_mask[n=2,size=5..25]"
    - "time_mask[n=2,size=100]"
loader:
  batch_seconds: 200
  epochs: 10
"""
_STEMS = """\
corpus: stems.pack
mixtures:
  stems: {vocals: [vocals], accompaniment: [drums, bass]}
  seconds: 3
  layers: {vocals: 2}
  augment: ["gain[db=-6..6]", "polarity[p=0.5]"]
loader:
  batch_size: 16
"""
_EXCERPTS = """\
corpus: stems.pack
excerpts:
  seconds: 2
  hop_seconds: 1
  features: tacotron2
  labels: {stem: [bass, drums, vocals]}
  mixup: 0.5
  augment: ["gain[db=-6..6]", "spec_augment"]
loader:
  batch_size: 32
"""
_NOTES = """\
corpus: notes.pack
notes:
  length: 64
  augment: ["transpose[semitones=-5..5]", "stretch[factor=0.9..1.1]"]
  tokenizer: default
loader:
  batch_size: 256
"""


def write_demo(folder: Path) -> list[Path]:
    """Returns the recipes."""
    if folder.is_file() or any(folder.glob("*")):
        raise WavefeedError(f"{folder}: is not empty. Keep the demo in a new folder.")
    write_speech(folder / "speech", _CLIPS)
    write_noise(folder / "noise")
    write_songs(folder / "stems", _SONGS)
    write_pieces(folder / "notes", _PIECES)
    for name in ("speech", "stems", "notes"):
        Corpus.open(folder / name).pack(folder / f"{name}.pack")
    recipes = {"speech": _SPEECH, "excerpts": _EXCERPTS, "stems": _STEMS, "notes": _NOTES}
    for name, recipe in recipes.items():
        (folder / f"{name}.yaml").write_text(recipe, "utf-8")
    return [folder / f"{name}.yaml" for name in recipes]
