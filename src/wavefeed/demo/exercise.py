"""Work that calls every kernel. Numba compiles for the types that it is given, so only real calls compile the right code."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import soundfile

from wavefeed.augment.spec import EFFECTS
from wavefeed.corpus.corpus import Corpus
from wavefeed.demo.project import write_demo
from wavefeed.features.presets import PRESETS
from wavefeed.loader.loader import Loader
from wavefeed.recipe.recipe import Recipe
from wavefeed.tasks.excerpts import Excerpts
from wavefeed.tasks.notes import Notes
from wavefeed.tasks.speech import Speech

_CODECS = {"flac": "PCM_16", "mp3": "MPEG_LAYER_III", "ogg": "VORBIS", "opus": "OPUS"}
_CODEC_RATE_HZ = 16000


def exercises(folder: Path) -> list[Callable[[], object]]:
    """It writes their corpora into the empty folder."""
    recipes = write_demo(folder)
    pack, notes = Corpus.open(folder / "speech.pack"), Corpus.open(folder / "notes.pack")
    needs = {"overlay": f"[source={folder / 'noise'}]", "impulse_response": f"[source={folder / 'noise'}]"}
    specs = {name + needs.get(name, ""): effect.domain for name, effect in EFFECTS.items() if name != "one_of"}
    speech_options: list[dict[str, Any]] = [
        *({"features": preset} for preset in PRESETS),
        *({"augment": spec} for spec, domain in specs.items() if domain != "notes"),
        {"collate": "packed"},
        {"collate": "wav2vec2", "features": None},
    ]
    return [
        *(partial(Recipe.load(recipe).loader().batch, 0) for recipe in recipes),
        *(partial(_batch, Speech, pack, **options) for options in speech_options),
        *(partial(_batch, Notes, notes, augment=spec) for spec, domain in specs.items() if domain == "notes"),
        *(partial(_decode, pack, folder / f"clip.{suffix}", subtype) for suffix, subtype in _CODECS.items()),
        partial(_batch, Speech, [pack, pack]),
    ]


def _batch(task: Callable[..., Any], corpus: Any, **options: Any) -> None:
    Loader(task(corpus, **options), batch_size=2).batch(0)


def _decode(speech: Corpus, file: Path, subtype: str) -> None:
    soundfile.write(file, speech.audio(0).T, _CODEC_RATE_HZ, subtype, format="OGG" if subtype == "OPUS" else None)
    _batch(Speech, file, text=None)
    _batch(Excerpts, file, seconds=0.1)
