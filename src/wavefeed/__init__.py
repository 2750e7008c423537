"""Fast, reproducible, augmented training batches from audio corpora.

The public interface is the names in `__all__`, here and in the submodules `lightning`, `huggingface` and `accelerate`.
Other submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from wavefeed import effects as effects
    from wavefeed import metrics as metrics
    from wavefeed.corpus.corpus import Corpus as Corpus
    from wavefeed.corpus.indexing import index_tars as index_tars
    from wavefeed.corpus.parsing.layout import Layout as Layout
    from wavefeed.effects.effect import Effect as Effect
    from wavefeed.effects.ranges import Range as Range
    from wavefeed.engine.single_clips import Augment as Augment
    from wavefeed.errors import WavefeedError as WavefeedError
    from wavefeed.evaluate.scoring import score as score
    from wavefeed.evaluate.separator import Separator as Separator
    from wavefeed.features.features import Features as Features
    from wavefeed.fields.audio import Audio as Audio
    from wavefeed.fields.each import each as each
    from wavefeed.fields.padding import Padding as Padding
    from wavefeed.fields.scenes.making import concat as concat
    from wavefeed.fields.scenes.making import mix as mix
    from wavefeed.fields.scenes.making import shoebox as shoebox
    from wavefeed.loader.loader import Loader as Loader
    from wavefeed.registry import register as register
    from wavefeed.tasks.examples import Examples as Examples
    from wavefeed.tasks.excerpts import Excerpts as Excerpts
    from wavefeed.tasks.mixtures import Mixtures as Mixtures
    from wavefeed.tasks.notes import Notes as Notes
    from wavefeed.tasks.speech import Speech as Speech
    from wavefeed.tasks.task import Task as Task
    from wavefeed.text.note_tokens import NoteTokenizer as NoteTokenizer
    from wavefeed.text.text import Text as Text
    from wavefeed.tools.export.midi import save_midi as save_midi
    from wavefeed.tools.recipe.recipe import Recipe as Recipe

# Imported on first use, so that `import wavefeed` loads no heavy library.
_MODULES = {
    "Audio": "fields.audio",
    "Augment": "engine.single_clips",
    "Corpus": "corpus.corpus",
    "Effect": "effects.effect",
    "Examples": "tasks.examples",
    "Excerpts": "tasks.excerpts",
    "Features": "features.features",
    "Layout": "corpus.parsing.layout",
    "Loader": "loader.loader",
    "Mixtures": "tasks.mixtures",
    "NoteTokenizer": "text.note_tokens",
    "Notes": "tasks.notes",
    "Padding": "fields.padding",
    "Range": "effects.ranges",
    "Recipe": "tools.recipe.recipe",
    "Separator": "evaluate.separator",
    "Speech": "tasks.speech",
    "Task": "tasks.task",
    "Text": "text.text",
    "WavefeedError": "errors",
    "concat": "fields.scenes.making",
    "each": "fields.each",
    "index_tars": "corpus.indexing",
    "mix": "fields.scenes.making",
    "register": "registry",
    "save_midi": "tools.export.midi",
    "score": "evaluate.scoring",
    "shoebox": "fields.scenes.making",
}
_SUBMODULES = ("effects", "metrics")
__all__ = sorted([*_MODULES, *_SUBMODULES])


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"wavefeed.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'wavefeed' has no attribute {name!r}")
    return getattr(import_module(f"wavefeed.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
