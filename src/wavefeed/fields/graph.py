"""A task's fields, bound to its corpus."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from wavefeed.engine.spread import Scope
from wavefeed.errors import WavefeedError
from wavefeed.features.features import Features
from wavefeed.fields.catalogue import Catalogue
from wavefeed.fields.field import Field, Node, Output, Site
from wavefeed.fields.padding import Padding
from wavefeed.sampling.keys import key_of

Kind = TypeVar("Kind", bound=Node)


class Graph:
    """Each field is bound once, however many others need it.

    Attributes:
        rate: Of audio that names none. None is the corpus's own.
        features: The task's features at the highest rate, if it has any.
        is_one_of_rates: Whether the task has a graph for each rate of its corpus.
        grids: By the audio that reads them, the rates of the frames that some field gives. Its crops start on them.
        transcribed: The audio whose transcripts some field gives.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        fields: Mapping[str, Field],
        paddings: Mapping[str, Padding],
        rate: int | None,
        features: Features | None,
        is_one_of_rates: bool,
    ) -> None:
        self.catalogue, self.fields, self.paddings = catalogue, fields, paddings
        self.rate, self.features, self.is_one_of_rates = rate, features, is_one_of_rates
        self.outputs: dict[str, Output] = {}
        self.grids: dict[object, set[float]] = {}
        self.transcribed: set[Field] = set()
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def nodes(self, kind: Callable[..., Kind]) -> list[Kind]:
        """Those of a class, which may be abstract."""
        return [node for node in self._nodes.values() if isinstance(node, kind)]  # type: ignore[arg-type, misc]

    @functools.cached_property
    def follows_time(self) -> bool:
        return any(node.follows_time for node in self._nodes.values())

    def padding_of(self, field: Field) -> Padding:
        key = next((key for key, each in self.fields.items() if each is field), None)
        return self.paddings.get(key or "", Padding())

    def output(self, field: Any, key: str, padding: Padding) -> Output:
        if not isinstance(field, Field):
            raise WavefeedError(f"{field!r:.80} is no field. Give an Audio, what one of its methods returns, or each.")
        output = self._bound(*field._as_output(), Site(self, field, key, padding=padding))
        assert isinstance(output, Output)
        return output

    def node(self, field: Field, key: str, shrinks: tuple[float, ...], is_room: bool) -> Node:
        """An `Audio` that is not cropped is read whole, so then later effects make no difference."""
        site = Site(self, field, key, shrinks if field._seconds else (), is_room=is_room)
        return self._bound(field._kind, field._arguments, site)

    def described(self, field: Field) -> str:
        """What it and the fields that it comes from do, in words that are the same in every run."""
        identities = {node.field: node.identity for node in self._nodes.values() if type(node) is node.field._kind}
        return " of ".join(str(identities[each]) for each in field._lineage() if identities.get(each))

    def assign_scopes(self) -> None:
        """A field's draws rest on what it does, not on its key or on what else the task has.

        Only equal fields are told apart, by the order in which they were written.
        """
        structures: dict[Field, int] = {}
        ranks: dict[Field, int] = {}
        equals: Counter[int] = Counter()
        own_nodes = (node for node in self._nodes.values() if type(node) is node.field._kind)
        for node in sorted(own_nodes, key=lambda node: node.field._serial):  # Inputs were written first.
            if (field := node.field) not in structures:
                structure = key_of(repr(node.identity), *(structures.get(each, 0) for each in field._inputs))
                structures[field], ranks[field] = structure, equals[structure]
                equals[structure] += 1
            node.scope = field._scope or Scope((structures[field], ranks[field]), {"field": node.key})

    def _bound(self, kind: type[Node], arguments: tuple[Any, ...], site: Site) -> Node:
        known_as = kind, site.field, site.shrinks, site.padding, site.is_room
        if known_as not in self._nodes:
            self._nodes[known_as] = kind(site, *arguments)
        return self._nodes[known_as]
