"""A corpus, a task and a loader, written in YAML with the names of their arguments."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wavefeed import checks
from wavefeed.augment.spec import parse
from wavefeed.corpus.corpus import Corpus, PathLike, as_corpus, as_path
from wavefeed.errors import WavefeedError
from wavefeed.features.features import Features
from wavefeed.loader.loader import Loader
from wavefeed.recipe.document import Document, Place
from wavefeed.tasks.speech import Speech
from wavefeed.tasks.task import Task
from wavefeed.text.text import Text


class Recipe:
    """Make one with `Recipe.load`. Relative paths in a recipe start at its own folder."""

    def __init__(self, document: Document) -> None:
        if not isinstance(document, Document):
            raise WavefeedError("Make a recipe with Recipe.load(path).")
        self._document, self._folder = document, document.path.absolute().parent
        sections = document.mapping((), document.data, ("corpus", "speech", "loader"))
        for name in ("corpus", "speech"):
            if name not in sections:
                raise document.error((), f"The recipe has no `{name}:` section. Add one; see docs/recipes.md.")
        listed = isinstance(sections["corpus"], list)
        parts = sections["corpus"] if listed else [sections["corpus"]]
        places: list[Place] = [("corpus", index) for index in range(len(parts))] if listed else [("corpus",)]
        self._corpora = {place: self._corpus_options(place, part) for place, part in zip(places, parts, strict=True)}
        self._speech = self._speech_options(sections["speech"])
        self._loader = document.mapping(("loader",), sections.get("loader"), _options(Loader, "task", "transform"))

    @classmethod
    def load(cls, path: PathLike) -> "Recipe":
        """Read and check a recipe. Its corpus is not opened yet."""
        return cls(Document(as_path(path)))

    def loader(self, **overrides: Any) -> Loader:
        """The recipe's loader, with any of `Loader`'s options overridden."""
        for name in overrides:
            checks.choice("loader option", name, _options(Loader, "task"))
        task = self._task()
        with self._document.blaming("loader"):
            return Loader(task, **self._loader | overrides)

    def _task(self, **overrides: Any) -> Task:
        corpora = []
        for place, options in self._corpora.items():
            with self._document.blaming(*place):
                corpora.append(Corpus.open(**options))
        with self._document.blaming("speech"):
            return Speech(as_corpus(corpora), **self._speech | overrides)

    def _corpus_options(self, place: Place, value: Any) -> dict[str, Any]:
        options = self._document.mapping(
            place, value if isinstance(value, dict) else {"path": value}, _options(Corpus.open)
        )
        with self._document.blaming(*place):
            paths = options.get("path")
            options["path"] = [self._located(path) for path in (paths if isinstance(paths, list) else [paths])]
            if options.get("audio_root") is not None:
                options["audio_root"] = self._located(options["audio_root"])
        return options

    def _speech_options(self, value: Any) -> dict[str, Any]:
        document = self._document
        options = document.mapping(("speech",), value, _options(Speech, "corpus"))
        if isinstance(options.get("features"), dict):
            settings = document.mapping(("speech", "features"), options["features"], ["preset", *_options(Features)])
            with document.blaming("speech", "features"):
                options["features"] = Features.preset(settings.pop("preset", "tacotron2"), **settings)
        if isinstance(options.get("text"), dict):
            with document.blaming("speech", "text"):
                options["text"] = Text(**document.mapping(("speech", "text"), options["text"], _options(Text)))
        specs = options.get("augment") or []
        options["augment"] = []
        for index, spec in enumerate(specs if isinstance(specs, list) else [specs]):
            with document.blaming("speech", "augment", index):
                options["augment"].append(parse(spec, self._folder))
        return options

    def _located(self, path: Any) -> Path:
        return self._folder / as_path(path)


def task_and_loader_options(recipe: Recipe, *, audio: bool = False) -> tuple[Task, dict[str, Any]]:
    """With `audio`, a speech task gives its waveforms too."""
    overrides = {"audio": True, "collate": "default"} if audio else {}
    return recipe._task(**overrides), dict(recipe._loader)


def _options(function: Callable[..., Any], *but: str) -> list[str]:
    return [name for name in inspect.signature(function).parameters if name not in but]
