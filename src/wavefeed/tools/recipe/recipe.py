"""A corpus, a task and a loader, written in YAML with the names of their arguments."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any, cast

from wavefeed import checks
from wavefeed.corpus.corpus import Corpus, CorpusLike, as_corpus
from wavefeed.effects.effect import Effect
from wavefeed.effects.spec import parse
from wavefeed.errors import WavefeedError
from wavefeed.features.features import Features
from wavefeed.loader.loader import Loader
from wavefeed.system.places import PathLike, as_path, located
from wavefeed.tasks.excerpts import Excerpts
from wavefeed.tasks.mixtures import Mixtures
from wavefeed.tasks.notes import Notes
from wavefeed.tasks.speech import Speech
from wavefeed.tasks.task import Task
from wavefeed.text.note_tokens import NoteTokenizer
from wavefeed.text.text import Text
from wavefeed.tools.recipe.bytesep import IndexConfig, TrainConfig
from wavefeed.tools.recipe.document import Document, Place
from wavefeed.tools.recipe.named import NAMES, Named
from wavefeed.tools.recipe.scripted import Scripted, is_scripted

_TASKS: dict[str, Callable[..., Task]] = {
    "speech": Speech,
    "excerpts": Excerpts,
    "mixtures": Mixtures,
    "notes": Notes,
}


class Recipe:
    """Make one with `Recipe.load`. Relative paths in a recipe start at its own folder."""

    def __init__(self, reading: "_Own | _Bytesep | Named | Scripted") -> None:
        if not isinstance(reading, _Own | _Bytesep | Named | Scripted):
            raise WavefeedError("Make a recipe with Recipe.load(path).")
        self._reading = reading

    @classmethod
    def load(cls, path: PathLike) -> "Recipe":
        """Read and check a recipe, or take the name of a ready one. Its corpus is not opened yet.

        `file.py:name` runs that file, and takes its task or loader of that name.
        """
        if is_scripted(path):
            return cls(Scripted(str(path)))
        return cls.named(str(path)) if is_named(path) else cls(_Own(Document(as_path(path))))

    @classmethod
    def named(
        cls, name: str, *, base: "CorpusLike | None" = None, extra: "CorpusLike | None" = None, split: str = "train"
    ) -> "Recipe":
        """Windows of 32, 64 or 128 notes: `basic-short`, `basic-mid`, `basic-long`, and the same with `giant`.

        Args:
            base: Stands in for the Hub's MAESTRO, which gives all three splits.
            extra: Corpora that join `train`, in place of the Hub's GiantMIDI.
            split: The one that `loader` feeds.
        """
        return cls(Named(name, base, extra, split))

    @classmethod
    def from_bytesep(
        cls, index_yaml: PathLike, train_yaml: PathLike, workspace: PathLike, *, gpus: int = 1
    ) -> "Recipe":
        """The mixtures that bytesep would train on. As there, each batch is shared among `gpus` ranks."""
        index = IndexConfig(as_path(index_yaml), as_path(workspace))
        return cls(_Bytesep(index, TrainConfig(as_path(train_yaml)), checks.whole("gpus", gpus)))

    def loader(self, **overrides: Any) -> Loader:
        """The recipe's loader, with any of `Loader`'s options overridden."""
        for name in overrides:
            checks.choice("loader option", name, _options(Loader, "task"))
        options = self._reading.loader_options(overrides)
        task = self._reading.task()
        document = getattr(self._reading, "document", None)
        with document.blaming("loader") if document else contextlib.nullcontext():
            return Loader(task, **options)


class _Bytesep:
    def __init__(self, index: IndexConfig, train: TrainConfig, gpus: int) -> None:
        self._index = index
        self._train = train
        self._gpus = gpus
        self.document = train.document

    def task(self) -> Task:
        task = self._train.task(self._index)
        # bytesep goes round its segments again if they are fewer than one batch.
        cast(Any, task)._numbering.least_examples = self.document.value(checks.whole, "train", "batch_size")
        return task

    def loader_options(self, overrides: dict[str, Any]) -> dict[str, Any]:
        ranks = checks.optional_whole("world_size", overrides.get("world_size")) or self._gpus
        return self._train.loader_options(ranks) | overrides


class _Own:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._folder = document.path.absolute().parent
        if isinstance(document.data, dict) and "train" in document.data:
            raise document.error(("train",), "This looks like bytesep's YAML. Load it with Recipe.from_bytesep.")
        sections = document.mapping((), document.data, ("corpus", *_TASKS, "loader"))
        kinds = [kind for kind in _TASKS if kind in sections]
        if "corpus" not in sections or len(kinds) != 1:
            wanted = " or ".join(f"`{kind}:`" for kind in _TASKS)
            raise document.error((), f"A recipe needs a `corpus:` section and one of {wanted}; see docs/recipes.md.")
        self._kind = kinds[0]
        corpus = sections["corpus"]
        self._by_stem = self._kind == "mixtures" and isinstance(corpus, dict) and "path" not in corpus
        self._corpora = {
            stem: self._listed(("corpus", stem) if self._by_stem else ("corpus",), value, self._corpus_options)
            for stem, value in (corpus if self._by_stem else {"": corpus}).items()
        }
        self._task = self._task_options(sections[self._kind])
        self._loader = document.mapping(("loader",), sections.get("loader"), _options(Loader, "task", "transform"))

    def task(self) -> Task:
        corpora = {stem: list(map(self._opened, listed)) for stem, listed in self._corpora.items()}
        with self.document.blaming(self._kind):
            return _TASKS[self._kind](corpora if self._by_stem else corpora[""], **self._task)

    def loader_options(self, overrides: dict[str, Any]) -> dict[str, Any]:
        return self._loader | overrides

    def corpus(self) -> Corpus:
        return as_corpus(list(map(self._opened, self._corpora[""])))

    def notes_options(self) -> dict[str, Any] | None:
        return self._task if self._kind == "notes" else None

    def _opened(self, entry: tuple[Place, dict[str, Any]]) -> Corpus:
        with self.document.blaming(*entry[0]):
            options = dict(entry[1])
            sources = options.pop("with_events", {})
            tables = options.pop("with_table", [])
            corpus = Corpus.open(**options)
            for each in tables:
                corpus = corpus.with_table(**each)
            for name, each in sources.items():
                corpus = corpus.with_events(name, **each)
            return corpus

    def _listed(self, place: Place, value: Any, read: Callable[[Place, Any], Any]) -> list[Any]:
        """One value stands for a list of it."""
        places = [(*place, index) for index in range(len(value))] if isinstance(value, list) else [place]
        return list(map(read, places, value if isinstance(value, list) else [value]))

    def _corpus_options(self, place: Place, value: Any) -> tuple[Place, dict[str, Any]]:
        given = value if isinstance(value, dict) else {"path": value}
        options = self.document.mapping(place, given, [*_options(Corpus.open), "with_events", "with_table"])
        with self.document.blaming(*place):
            paths = options.get("path")
            options["path"] = [located(path, self._folder) for path in (paths if isinstance(paths, list) else [paths])]
            if options.get("audio_root") is not None:
                options["audio_root"] = located(options["audio_root"], self._folder)
        if "with_events" in options:
            options["with_events"] = self._event_sources((*place, "with_events"), options["with_events"])
        if "with_table" in options:
            options["with_table"] = self._listed((*place, "with_table"), options["with_table"], self._side_table)
        return place, options

    def _side_table(self, place: Place, value: Any) -> dict[str, Any]:
        given = value if isinstance(value, dict) else {"source": value}
        options = self.document.mapping(place, given, _options(Corpus.with_table, "self"))
        with self.document.blaming(*place):
            return options | {"source": located(options.get("source"), self._folder)}

    def _event_sources(self, place: Place, value: Any) -> dict[str, dict[str, Any]]:
        if not isinstance(value, dict):
            raise self.document.error(place, "with_events maps names to files, as in `{words: ali.ctm}`.")
        sources = {}
        for name, each in value.items():
            given = each if isinstance(each, dict) else {"source": each}
            known = _options(Corpus.with_events, "self", "name")
            options = self.document.mapping((*place, name), given, known)
            with self.document.blaming(*place, name):
                sources[name] = options | {"source": located(options.get("source"), self._folder)}
        return sources

    def _task_options(self, value: Any) -> dict[str, Any]:
        document, kind = self.document, self._kind
        options = document.mapping((kind,), value, _options(_TASKS[kind], "corpus"))
        if kind == "mixtures" and "stems" not in options:
            raise document.error((kind,), "mixtures needs its stems. Add a line such as `stems: [vocals, drums]`.")
        if isinstance(options.get("features"), dict):
            settings = document.mapping((kind, "features"), options["features"], ["preset", *_options(Features)])
            with document.blaming(kind, "features"):
                preset = settings.pop("preset", None)
                options["features"] = Features(**settings) if preset is None else Features.preset(preset, **settings)
        for name, build in (("text", Text), ("tokenizer", NoteTokenizer)):
            if isinstance(options.get(name), dict):
                with document.blaming(kind, name):
                    options[name] = build(**document.mapping((kind, name), options[name], _options(build)))
        specs = options.get("augment") or []
        place = (kind, "augment")
        if kind == "mixtures" and isinstance(specs, dict):
            effects = {stem: self._listed((*place, stem), each or [], self._effect) for stem, each in specs.items()}
            return options | {"augment": effects}
        return options | {"augment": self._listed(place, specs, self._effect)}

    def _effect(self, place: Place, spec: Any) -> Effect:
        with self.document.blaming(*place):
            return parse(spec, self._folder)


def is_named(path: PathLike) -> bool:
    return str(path) in NAMES


def notes_of(recipe: Recipe) -> tuple[Corpus, dict[str, Any], dict[str, Any]] | None:
    """For a recipe of notes: its corpus with all splits, and its options for the task and for the loader."""
    reading = recipe._reading
    if isinstance(reading, _Bytesep | Scripted) or (options := reading.notes_options()) is None:
        return None
    return reading.corpus(), options, reading.loader_options({})


def task_and_loader_options(recipe: Recipe) -> tuple[Task, dict[str, Any]]:
    return recipe._reading.task(), recipe._reading.loader_options({})


def _options(function: Callable[..., Any], *but: str) -> list[str]:
    return [name for name in inspect.signature(function).parameters if name not in but]
