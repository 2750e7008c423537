import math
import re
import shlex
from pathlib import Path

import pytest

GUIDES = sorted((Path(__file__).parents[1] / "docs/guides").glob("*.md"))
# What the guides call their corpora, and the excerpts that stand in for them.
EXCERPTS = {
    "LJSpeech-1.1": "ljspeech",
    "LibriSpeech/train-clean-100": "librispeech/LibriSpeech/test-clean",
    "sounds": "noise",
    "meetings/meeting.wav": "lhotse/test/fixtures/ami/ES2011a.Headset-0-40s-46s.wav",
    "musdb18hq/train/Music Delta - 80s Rock": "stems/musdb18_wav/train/Music Delta - 80s Rock",
    "musdb18hq/train/Leaf - Summerghost": "stems/musdb18_wav/test/The Easton Ellises - Falcon 69",
    "babyslakh_16k": "stems/babyslakh_16k",
    "maestro-v3.0.0": "midi/maestro",
}


@pytest.mark.slow
@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_trains_on_real_data(guide, shared, command, tmp_path):
    for name, excerpt in EXCERPTS.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(shared / "data" / excerpt)
    turns = ["SPEAKER meeting 1 1.46 1.36 <NA> <NA> a <NA> <NA>", "SPEAKER meeting 1 3.36 1.0 <NA> <NA> a <NA> <NA>"]
    (tmp_path / "meetings.rttm").write_text("\n".join(turns))

    text = guide.read_text("utf-8")
    for line in re.findall(r"^wavefeed (.*)", text, re.MULTILINE):
        command(*shlex.split(line))
    names = {"__name__": __name__}
    for script in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        assert script.count("\n") <= 40
        exec(re.sub(r"^(STEPS.*? = )\d+", r"\g<1>2", script, flags=re.MULTILINE), names)
        assert math.isfinite(float(names.pop("loss")))
