"""Which names mark a split: of folders, of manifests, of audio files, and in a column."""

import functools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence, Set

from wavefeed.errors import OptionError, WavefeedError, argument

ALL = "all"  # As `split=`, it takes every row and merges the splits.
AUTO, BY_PATH = ("auto",), ("path",)  # As `split_from=`.
HELD_OUT = ("dev", "test", "eval", "devtest")
PLAIN_NAMES = frozenset({"train", "dev", "val", "valid", "validation", "test"})

# The words for each family of splits. `eval` is the test set, unless there is another.
_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("eval", "evaluation", "evaluate", "heldout", "holdout"), "eval"),
    **{word: word for word in ("pretrain", "trainval", "devtest")},
}
# Some are language codes too, so they count only among their kind.
_ABBREVIATIONS = {"tr": "train", "trn": "train", "cv": "dev", "dt": "dev", "tt": "test", "et": "test", "tst": "test"}
_FILLERS = frozenset({"set", "data", "dataset", "split", "audio", "wav", "wavs", "clips", "files", "clean", "other"})
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_NEGATED = re.compile(r"(?<![a-z])no[-_]?(?:dev|test|train)", re.IGNORECASE)  # As in ESPnet's `tr_no_dev`.
_ANY_WORD, _ANY_FILLER = "|".join(_WORDS), "|".join(sorted(_FILLERS))
_GLUED = re.compile(rf"({_ANY_WORD})({_ANY_FILLER})|({_ANY_FILLER})({_ANY_WORD})")  # `testset`, `audiotrain`.
_PLAIN_WORD = re.compile(rf"(?<![a-z])({'|'.join(sorted(PLAIN_NAMES))})(?![a-z])")
_SUBSET = re.compile(r"(?:train|dev|test)[-._](?:clean|other)(?:[-._]\d{3}(?!\d))?")  # LibriSpeech's.

MENTION = f"(?i){_ANY_WORD}|held.out|hold.out"  # A quick first test, for many names.


def canonical_split(name: str) -> str:
    usual = name.strip(" .").lower()
    return _WORDS[usual] if usual in PLAIN_NAMES else name


def wanted_splits(given: object) -> tuple[str, ...]:
    """What `split=` asks for, under the usual names. Commands write a list with commas."""
    if given is None:
        return ()
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
    names = list(given) if isinstance(given, list | tuple | Set) else [given]
    if not names or not all(isinstance(name, str | int) for name in names):
        raise OptionError("split", f'must be a name or a list of names, such as ["train", "dev"], not {given!r}.')
    return tuple(dict.fromkeys(canonical_split(str(name)) for name in names))


def split_sources(given: object) -> tuple[str, ...]:
    """What `split_from=` names, and nothing for None."""
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise OptionError("split_from", f'must be a column, "path", files that list clips, or None, not {given!r}.')
    return tuple(map(str, names))


def split_question(subject: str, answer: str | list[str]) -> WavefeedError:
    return WavefeedError(
        f"{subject} may say which clips are held out. If so, open the corpus with {argument('split_from', answer)}. If "
        f"not, give {argument('split_from', None)}, or use every clip either way with {argument('split', ALL)}."
    )


def split_family(name: str) -> str:
    """`train-clean-100` and `tr05` are both `train`. A name that marks no split is a family of its own."""
    return family_in(name, abbreviated=True) or name


def chosen_splits(names: Collection[str | None], wanted: str) -> list[str | None]:
    """Those that `split=wanted` takes: by name or family, or failing that by another word for the same."""
    named = [name for name in names if name]
    if found := [name for name in named if wanted in (canonical_split(name), split_family(name))]:
        return list(found)
    if wanted == ALL:
        return list(names)
    if found := [name for name in named if may_be_in_split(name, wanted)]:
        return list(found)
    return [name for name in names if not name and named and wanted == "train"]


def may_be_in_split(name: str, wanted: str) -> bool:
    """Whether `chosen_splits` would take it, if it were alone."""
    family, asked = (each.replace("eval", "test") for each in (split_family(name), split_family(wanted)))
    return wanted.lower() in (ALL, name.lower()) or (family == asked and is_bare(wanted))


def family_in(name: str, *, abbreviated: bool = False) -> str | None:
    """The last such word counts, as in Kaldi's `train_dev` and Common Voice's `cv-valid-train`."""
    words = _words(name)
    found = [_WORDS[word] for word in words if word in _WORDS]
    if not found and abbreviated:
        found = [_ABBREVIATIONS[word] for word in words if word in _ABBREVIATIONS]
    return None if not found else "test" if found[-2:] == ["test", "eval"] else found[-1]


def is_bare(name: str) -> bool:
    return name.lower() in _WORDS or name.lower() in _ABBREVIATIONS


def is_only_a_split(name: str) -> bool:
    """`test`, `train-100` and `dev_set` say nothing else, unlike `test_tone`."""
    words = [word for word in _words(name) if word not in _FILLERS]
    return len(words) == 1 and words[0] in _WORDS


def split_names(marked: Iterable[str]) -> dict[str, str]:
    """What to call the splits of these folders: by their family, unless that would lose what tells them apart."""
    families = {name: split_family(name) for name in marked}
    if list(families.values()).count("dev") > 1 and "train" not in families.values():  # As in Clotho.
        families |= {name: "train" for name in families if name.lower() == "development"}
    usual = dict(zip(families, _with_test(list(families.values())), strict=True))
    counts = Counter(families.values())
    is_shared = {name: counts[family] > 1 for name, family in families.items()}
    is_subset = {name: bool(re.match(r"(?:train|dev|test)[-_.](?:\d|clean|other)", name)) for name in families}
    return {name: name if is_subset[name] or (is_shared[name] and not is_bare(name)) else usual[name] for name in usual}


def are_plain_splits(siblings: Collection[str]) -> bool:
    """As `train` and `test`, `nsynth-train` and `nsynth-test`, or `tr`, `cv` and `tt`, with nothing beside them."""
    if all(map(is_only_a_split, siblings)):
        return True
    families = {family_in(name, abbreviated=True) for name in siblings}
    if not any(map(family_in, siblings)):
        return families == {"train", "dev", "test"}
    return all(map(family_in, siblings)) and len(families) > 1 and len(set(map(_rest, siblings))) == 1


def splits_of_manifests(places: Sequence[str]) -> list[str | None]:
    """From their paths within the corpus, such as `dev.csv` or `train/metadata.csv`."""
    parts = [place.split("/") for place in places]
    shared = set.intersection(*map(set, parts)) if len(parts) > 1 else set()

    def named(own: list[str], *, abbreviated: bool) -> str | None:
        # A folder that holds them all tells least.
        for part in sorted(own, key=lambda part: (part in shared, not plain_split(part))):
            if family := family_in(part, abbreviated=abbreviated):
                return plain_split(part) if _SUBSET.search(part) else family
        return None

    spelt = [named(own, abbreviated=False) for own in parts]
    short = [name or named(own, abbreviated=True) for name, own in zip(spelt, parts, strict=True)]
    found = short if all(short) and len(set(short)) > 1 else spelt
    return [name or None for name in _with_test([name or "" for name in found])]


def plain_split(place: str) -> str | None:
    """By the first of `PLAIN_NAMES` in a path. Ids are made of this, so it must not learn new words."""
    if subset := _SUBSET.search(place):
        return re.sub("[._]", "-", subset[0])
    return canonical_split(found[1]) if (found := _PLAIN_WORD.search(place.lower())) else None


def _with_test(names: list[str]) -> list[str]:
    has_test = any(split_family(name) == "test" for name in names)
    return ["test" if name == "eval" and not has_test else name for name in names]


def _rest(name: str) -> tuple[str, ...]:
    return tuple(word for word in _words(name) if word not in _WORDS and word not in _FILLERS)


@functools.lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    name = re.sub(r"(?i)(h[eo]ld)[-_ ](out)", r"\1out", _NEGATED.sub("", name))
    words = [word.lower() for word in _WORD.findall(name)]
    return tuple(part for word in words for part in _unglued(word))


def _unglued(word: str) -> list[str]:
    return list(filter(None, found.groups())) if (found := _GLUED.fullmatch(word)) else [word]
