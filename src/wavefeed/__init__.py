"""Fast, reproducible, augmented training batches from audio corpora.

The names in `__all__` and `wavefeed.lightning` are the whole public interface; other submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from wavefeed import effects, metrics
    from wavefeed.augment.effect import Effect
    from wavefeed.augment.ranges import Range
    from wavefeed.corpus.corpus import Corpus
    from wavefeed.errors import WavefeedError
    from wavefeed.evaluate.scoring import score
    from wavefeed.evaluate.separator import Separator
    from wavefeed.features.features import Features
    from wavefeed.layouts.layout import Layout
    from wavefeed.loader.loader import Loader
    from wavefeed.pipeline.single_clips import Augment
    from wavefeed.recipe.recipe import Recipe
    from wavefeed.registry import register
    from wavefeed.tasks.mixtures import Mixtures
    from wavefeed.tasks.notes import Notes
    from wavefeed.tasks.speech import Speech
    from wavefeed.text.note_tokens import NoteTokenizer
    from wavefeed.text.text import Text

__all__ = [
    "Augment",
    "Corpus",
    "Effect",
    "Features",
    "Layout",
    "Loader",
    "Mixtures",
    "NoteTokenizer",
    "Notes",
    "Range",
    "Recipe",
    "Separator",
    "Speech",
    "Text",
    "WavefeedError",
    "effects",
    "metrics",
    "register",
    "score",
]

# Imported on first use, so that `import wavefeed` loads no heavy library.
_MODULES = {
    "Augment": "pipeline.single_clips",
    "Corpus": "corpus.corpus",
    "Effect": "augment.effect",
    "Features": "features.features",
    "Layout": "layouts.layout",
    "Loader": "loader.loader",
    "Mixtures": "tasks.mixtures",
    "NoteTokenizer": "text.note_tokens",
    "Notes": "tasks.notes",
    "Range": "augment.ranges",
    "Recipe": "recipe.recipe",
    "Separator": "evaluate.separator",
    "Speech": "tasks.speech",
    "Text": "text.text",
    "WavefeedError": "errors",
    "register": "registry",
    "score": "evaluate.scoring",
}
_SUBMODULES = ("effects", "metrics")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"wavefeed.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'wavefeed' has no attribute {name!r}")
    return getattr(import_module(f"wavefeed.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
