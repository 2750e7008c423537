"""Work that calls the kernels. Numba compiles for the types that it is given, so only real calls will do."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import soundfile

from wavefeed.corpus.corpus import Corpus
from wavefeed.effects.spec import EFFECTS
from wavefeed.evaluate.bss_eval import bss_eval
from wavefeed.features.presets import PRESETS
from wavefeed.fields.audio import Audio
from wavefeed.fields.scenes.making import concat, mix, shoebox
from wavefeed.loader.loader import Loader
from wavefeed.tasks.examples import Examples
from wavefeed.tasks.excerpts import Excerpts
from wavefeed.tasks.mixtures import Mixtures
from wavefeed.tasks.notes import Notes
from wavefeed.tasks.speech import Speech
from wavefeed.tools.demo.project import write_demo
from wavefeed.tools.recipe.recipe import Recipe

_CODECS = {"flac": "PCM_16", "mp3": "MPEG_LAYER_III", "ogg": "VORBIS", "opus": "OPUS"}
_CODEC_RATE_HZ = 16000


def exercises(folder: Path) -> list[Callable[[], object]]:
    """It writes their corpora into the empty folder."""
    recipes = write_demo(folder)
    pack, notes = Corpus.open(folder / "speech.pack"), Corpus.open(folder / "notes.pack")
    needs = {"overlay": f"[source={folder / 'noise'}]", "impulse_response": f"[source={folder / 'noise'}]"}
    specs = {
        name + needs.get(name, ""): effect.domain
        for name, effect in EFFECTS.items()
        if not effect._is_group and name != "pan"
    }
    speech_options: list[dict[str, Any]] = [
        *({"features": preset} for preset in PRESETS),
        *({"augment": spec} for spec, domain in specs.items() if domain != "notes"),
        {"augment": ["noise", "gain", "codec[format=mulaw]", "spec_augment[warp=5]"]},
        {"augment": "time_stretch[method=spectral]"},
        {"collate": "packed"},
        {"collate": "wav2vec2", "attention_mask": False, "text": str.encode},
    ]
    events = pa.table({"id": pack.table["id"]} | {"start": [0] * len(pack), "end": [1] * len(pack)})
    labelled = pack.with_events("speech", events.append_column("label", pack.table["id"]))
    sources = np.random.default_rng(0).normal(size=(2, 1, 4000)).astype(np.float32)
    return [
        *(partial(Recipe.load(recipe).loader().batch, 0) for recipe in recipes),
        *(partial(_batch, Speech, pack, **options) for options in speech_options),
        *(partial(_batch, Notes, notes, augment=spec) for spec, domain in specs.items() if domain == "notes"),
        *(partial(_decode, pack, folder / f"clip.{suffix}", subtype) for suffix, subtype in _CODECS.items()),
        partial(_batch, Excerpts, labelled, seconds=1, min_dbfs=-40, rolls={"speech": 1}, roll_rate=100),
        partial(Loader(Speech([pack, pack]), batch_seconds=30, weights=[0.3, 0.7]).batch, 0),
        partial(_batch, Mixtures, folder / "stems.pack", stems=["vocals", "rest"], master="limiter", augment="pan"),
        partial(_batch, Speech, folder / "stems.pack", text=None),
        partial(_batch, Examples, pack, fields={"scene": _scene(pack)}),
        partial(bss_eval, sources, sources[::-1].copy()),
    ]


def _batch(task: Callable[..., Any], corpus: Any, **options: Any) -> None:
    Loader(task(corpus, **options), batch_size=2).batch(0)


def _scene(speech: Corpus) -> Audio:
    talk = concat(Audio(), Audio(speech), seconds=20).convolve(shoebox())
    return mix(talk, Audio(speech, seconds=1, min_lufs=-60).convolve(Audio(speech, seconds=0.1)), snr=10)


def _decode(speech: Corpus, file: Path, subtype: str) -> None:
    soundfile.write(file, speech.audio(0).T, _CODEC_RATE_HZ, subtype, format="OGG" if subtype == "OPUS" else None)
    _batch(Speech, file, features=None, text=None)
    _batch(Excerpts, file, seconds=0.1)
