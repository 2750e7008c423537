"""The demo's files: corpora, a pack and a recipe."""

from pathlib import Path

from wavefeed.corpus.corpus import Corpus
from wavefeed.demo.voices import write_noise, write_speech
from wavefeed.errors import WavefeedError

_CLIPS = 256
_RECIPE = """\
corpus: speech.pack
speech:
  features: tacotron2
  text: english_cleaners
  augment:
    - "overlay[source=noise,snr=20:10~5,p=0.5]"
    - "volume[dbfs=-10~5]"
    - "frequency_mask[n=2,size=15~10]"
    - "time_mask[n=2,size=100]"
loader:
  batch_seconds: 200
  epochs: 10
"""


def write_demo(folder: Path) -> tuple[Corpus, Path]:
    """Returns the pack and the recipe."""
    if folder.is_file() or any(folder.glob("*")):
        raise WavefeedError(f"{folder}: is not empty. Keep the demo in a new folder.")
    write_speech(folder / "speech", _CLIPS)
    write_noise(folder / "noise")
    (folder / "speech.yaml").write_text(_RECIPE, "utf-8")
    return Corpus.open(folder / "speech").pack(folder / "speech.pack"), folder / "speech.yaml"
