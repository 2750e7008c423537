"""Finding the rows of each stem, in one corpus or in several."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wavefeed import checks
from wavefeed.arrays import Integers
from wavefeed.corpus.corpus import Corpus, clips_of, one_split
from wavefeed.errors import OptionError, WavefeedError, suggestion
from wavefeed.stores.clips import Clips
from wavefeed.stores.tables import tracks


class StoredStem(NamedTuple):
    """The rows of one stored stem, the hop in seconds for each, and whether each is summed with others of its track."""

    rows: Integers
    hop_seconds: Any
    is_summed: Any


def gathered(
    corpus: Any, stems: dict[str, list[str]], hop_seconds: Any, *, plain_serves_all: bool, is_lone: bool
) -> tuple[Clips, dict[str, dict[str, StoredStem]]]:
    """All clips that the stems need in one table, and each stem's parts within it.

    A corpus without stems serves a stem that it is given for, a lone stem, or with `plain_serves_all` any.
    `is_lone` says that the mixture is going to be no more than the only stem.
    """
    by_stem = isinstance(corpus, Mapping)
    if by_stem:
        refuse_unknown("corpus", corpus, {*stems, *(part for parts in stems.values() for part in parts)})
    hop_of = per_stem("hop_seconds", hop_seconds, stems, 0.1)
    opened = functools.cache(one_split)
    pieces: list[Corpus] = []
    groups: list[int] = []  # For each store, which of the listed corpora it counts as for `weights`.
    result: dict[str, dict[str, StoredStem]] = {}
    for stem, parts in stems.items():
        hop = hop_of[next(iter(stems)) if stem == "mixture" else stem]
        if not by_stem or stem in corpus:
            sources = [(corpus[stem] if by_stem else corpus, parts, stem)]
        else:
            sources = [(corpus.get(part), [part], part) for part in parts]
        found: dict[str, list[StoredStem]] = {}
        for given, wanted, label in sources:
            if given is None:
                raise WavefeedError(f"corpus has no entry for the stem {label!r}. Add one.")
            members = list(map(opened, given if isinstance(given, list | tuple) else [given]))
            hops = hop if isinstance(hop, list | tuple) else [hop] * len(members)
            if len(hops) != len(members):
                raise OptionError("hop_seconds", f"lists {len(hops)} hops for {len(members)} corpora. Give one each.")
            if len(members) > 1:
                one_split([member for member in members if "split" in member.table.column_names] or members[0])
            as_is = len(wanted) == 1 and (by_stem or len(stems) == 1 or plain_serves_all)
            for place, name, piece, is_summed in _pieces(members, wanted, stems, as_is=as_is, is_lone=is_lone):
                rows = sum(map(len, pieces)) + np.arange(len(piece))
                own_hops = np.full(len(rows), checks.number("hop_seconds", hops[place]))
                found.setdefault(name, []).append(StoredStem(rows, own_hops, np.full(len(rows), is_summed)))
                pieces.append(piece)
                groups += [place if len(members) > 1 else own for own in clips_of(piece).members]
        result[stem] = {name: StoredStem(*map(np.concatenate, zip(*each, strict=True))) for name, each in found.items()}
    return Clips.joined(list(map(clips_of, pieces)), groups), result


def _pieces(
    members: list[Corpus], parts: list[str], stems: dict[str, list[str]], *, as_is: bool, is_lone: bool
) -> list[tuple[int, str, Corpus, bool]]:
    """Each member's clips of each part. With `as_is`, a member that has no stems serves whole."""
    plain = [as_is and "stem" not in member.table.column_names for member in members]
    stored = {
        name
        for member, whole in zip(members, plain, strict=True)
        if not whole
        for name in tracks.names_in(member.table)
    }
    names_by_member = {
        place: {part: _stored_names(part, member, stored, stems) for part in parts}
        for place, member in enumerate(members)
        if not plain[place]
    }
    pieces = []
    for place, member in enumerate(members):
        if plain[place]:
            if len(member) == 0:
                raise WavefeedError(f"The corpus for {parts[0]} has no clips. Check its path, split and filters.")
            has_tracks = "track" in member.table.column_names
            piece = member if has_tracks else member.with_column("track", member.table["id"])
            pieces.append((place, parts[0], piece, False))
            continue
        own = tracks.names_in(member.table)
        read = list(itertools.chain(*names_by_member[place].values()))
        if is_lone and (mixtures := [name for name in tracks.MIXTURE_NAMES if name in own and name not in read]):
            raise OptionError(
                "stems",
                f"has only one stem, so the mixture would equal it. To read the stored {mixtures[0]}, set "
                'mix="recorded". Otherwise add a stem, such as "rest", or filter the corpus to this one.',
            )
        for part, names in names_by_member[place].items():
            # Members may store a part differently: the accompaniment as one stem, and as three. It is then one sum.
            is_split_alike = len(names) > 1 and all(each[part] == names for each in names_by_member.values())
            for name in names:
                piece = member.filter(np.isin(np.arange(len(member)), tracks.stem_rows(member.table, name, stems)))
                is_summed = name not in own or tracks.INSTRUMENT in member.table.column_names
                if is_split_alike:
                    pieces.append((place, name, piece, is_summed))
                else:
                    pieces.append((place, part, piece, is_summed or len(names) > 1))
    return pieces


def _stored_names(part: str, member: Corpus, stored_by_any: set[str], stems: dict[str, list[str]]) -> list[str]:
    """What one corpus of several calls the stems that add up to a part."""
    own = tracks.names_in(member.table)
    if part == "mixture":
        part = tracks.mixture_name(own, {stem: each for stem, each in stems.items() if stem != "mixture"})
    try:
        return tracks.stored_parts([part], own)
    except WavefeedError:  # Another corpus may hold the stem.
        return tracks.stored_parts([part], stored_by_any)


def per_stem(option: str, value: Any, stems: Any, default: Any) -> dict[str, Any]:
    """One value for every stem, or a dict of some."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(stems, default if value is None else value)
    refuse_unknown(option, value, stems)
    return {stem: value.get(stem, default) for stem in stems}


def refuse_unknown(option: str, names: Any, stems: Any) -> None:
    if unknown := [name for name in names if name not in stems]:
        raise OptionError(option, f"names {unknown[0]!r}, which is no stem here. {suggestion(unknown[0], stems)}")
