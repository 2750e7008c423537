"""A YAML file whose values know their lines."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import yaml

from wavefeed.errors import OptionError, WavefeedError, suggestion

_MOST_BYTES = 1 << 20
_DEEPEST = 32
_MOST_VALUES = 100_000

Place = tuple[str | int, ...]


class NumberLoader(yaml.SafeLoader):
    """Also reads 1e-3 as a number, which YAML 1.1 takes for text."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (LookupError, ValueError, TypeError, AttributeError, OverflowError) as error:  # As after `!!bool x`.
            problem = f"{node.value!r:.60} is no {node.tag.rpartition(':')[2]}"
            raise yaml.constructor.ConstructorError(problem=problem, problem_mark=node.start_mark) from error


NumberLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[0-9]+(?:\.[0-9]*)?[eE][-+]?[0-9]+$"), list("-+0123456789")
)


class _RecipeError(WavefeedError):
    """Its message names a YAML file and a line already."""


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Place, int] = {}
        try:
            with path.open("rb") as file:
                content = file.read(_MOST_BYTES + 1)
            _refuse_if_huge(path, content)
            self._index(yaml.compose(content, NumberLoader), (), set())
            self.data = yaml.load(content, NumberLoader)
        except OSError as error:
            raise WavefeedError(f"{path}: cannot be opened ({error.strerror}). Check the path.") from error
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise WavefeedError(
                f"{path}:{line}: is not valid YAML ({error.problem}). Indent with spaces, and put effects in quotes."
            ) from error
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            raise WavefeedError(f"{path}: is not a YAML recipe ({error}). Save it as UTF-8 text.") from error

    def error(self, place: Place, message: str) -> WavefeedError:
        while place and place not in self._lines:  # A missing key is blamed on the section that should hold it.
            place = place[:-1]
        return _RecipeError(f"{self.path}:{self._lines.get(place, 1)}: {message}")

    def mapping(self, place: Place, value: Any, known: Collection[str]) -> dict[str, Any]:
        """A copy of `value`, which must be a mapping of known keys, or be left empty."""
        if not isinstance(value, dict | None):
            raise self.error(place, f"Expected lines of `key: value`, not {value!r:.60}. The keys: {', '.join(known)}.")
        for key in value or ():
            if key not in known:
                raise self.error((*place, key), f"Unknown key {key!r}. {suggestion(key, known)}")
        return dict(value or {})

    def value(self, check: Callable[[str, Any], Any], *place: str, default: Any = ...) -> Any:
        """The value at a place, after `check(name, value)`."""
        value = self.data
        for depth, key in enumerate(place):
            if not isinstance(value, dict | None):
                raise self.error(place[:depth], f"Expected lines of `key: value`, not {value!r:.60}.")
            if (value := (value or {}).get(key)) is None:
                if default is ...:
                    raise self.error(place, f"{'.'.join(map(str, place[: depth + 1]))} is missing. Add it.")
                return default
        with self.blaming(*place):
            return check(place[-1], value)

    @contextlib.contextmanager
    def blaming(self, *place: str | int) -> Iterator[None]:
        """Put this file and a line before errors: that of the option at fault, or else of `place`."""
        try:
            yield
        except _RecipeError:
            raise
        except WavefeedError as error:
            raise self.error((*place, error.option) if isinstance(error, OptionError) else place, str(error)) from error

    def _index(self, node: yaml.Node | None, place: Place, seen: set[int]) -> None:
        if id(node) in seen:  # An alias.
            return
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                inner = (*place, str(key.value))
                repeated, self._lines[inner] = inner in self._lines, key.start_mark.line + 1
                if repeated:
                    raise self.error(inner, f"{key.value!r} is given twice, and YAML would drop the first. Keep one.")
                self._index(value, inner, seen)
        elif isinstance(node, yaml.SequenceNode):
            for position, value in enumerate(node.value):
                self._lines[(*place, position)] = value.start_mark.line + 1
                self._index(value, (*place, position), seen)


def _refuse_if_huge(path: Path, content: bytes) -> None:
    """Counts values as they would be with every alias written out, which a few lines can make billions."""
    if len(content) > _MOST_BYTES:
        raise WavefeedError(
            f"{path}: is over {_MOST_BYTES >> 20} MB, the limit for a recipe. List clips in a manifest."
        )
    count = 0
    sizes = dict[str | None, int]()
    unclosed = list[tuple[str | None, int]]()
    for event in yaml.parse(content, NumberLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
            sizes[event.anchor] = _MOST_VALUES  # An alias within would have no end.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = count - before
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(unclosed) > _DEEPEST or count > _MOST_VALUES:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise WavefeedError(
                f"{path}:{line}: nests over {_DEEPEST} deep, or has over {_MOST_VALUES:,} values. Simplify it."
            )
