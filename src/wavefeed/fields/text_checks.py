"""Refusing an encoder whose tokens would not say what a corpus's transcripts say.

Encoding millions of transcripts would take minutes. So an even sample of them is tried, and Arrow finds the
transcripts with a character that the sample lacks, which are tried too.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from wavefeed.arrays import Integers
from wavefeed.errors import OptionError
from wavefeed.fields.transcripts import Transcripts
from wavefeed.text.losses import Loss, loss_in
from wavefeed.text.text import Text, look_up
from wavefeed.text.tokenizers import unknown_id

_SAMPLE_ROWS = 500
_MOST_UNKNOWN_SHARE = 0.01  # Of all tokens.
_ACCEPTING = "To accept the loss, set lossy_text=True."


def refuse_lossy_text(tokens: Transcripts) -> None:
    if isinstance(tokens.encoder, Text):
        _refuse_losses(tokens, tokens.encoder)
    elif (unknown := unknown_id(tokens.encoder)) is not None:
        _refuse_unknown_tokens(tokens, unknown)


def _refuse_losses(tokens: Transcripts, encoder: Text) -> None:
    shares: defaultdict[Loss, float] = defaultdict(float)
    for row, share in _tried_rows(tokens):
        if (loss := loss_in(encoder, text := tokens.texts[row])) is None:
            continue
        shares[loss] += share
        if shares[loss] > loss.tolerated_share:
            spelt = encoder.decode(look_up(encoder, text)[0])
            raise OptionError(
                "text",
                f"of {tokens.describe(row)} {loss.cause}: {text!r:.80} becomes {spelt!r:.80}. "
                'Set text="utf8", which keeps any language, or give a Text your own alphabet. '
                f"If such clips are strays, filter them out. {_ACCEPTING}",
                "The",
            )


def _refuse_unknown_tokens(tokens: Transcripts, unknown: int) -> None:
    unknown_count = token_count = worst_share = 0.0
    worst_row = 0
    for row, share in _tried_rows(tokens):
        is_unknown = tokens.ids_of(row) == unknown
        unknown_count += share * is_unknown.sum()
        token_count += share * len(is_unknown)
        if is_unknown.any() and is_unknown.mean() > worst_share:
            worst_row = row
            worst_share = is_unknown.mean()
    if worst_share > 0.5 or unknown_count > _MOST_UNKNOWN_SHARE * token_count:
        raise OptionError(
            "text",
            f"gives <unk> for {unknown_count / token_count:.1%} of all tokens, and for {worst_share:.0%} in "
            f"{tokens.describe(worst_row)}: {tokens.texts[worst_row]!r:.80}. Match the tokenizer's case and "
            f"punctuation, as in text=lambda text: tokenizer(text.upper()), or use one for this language. {_ACCEPTING}",
            "The tokenizer in",
        )


def _tried_rows(tokens: Transcripts) -> Iterator[tuple[int, float]]:
    """Each with the share of the corpus that it stands for. Rows beyond ASCII are a group apart, so none is missed."""
    texts = tokens.texts
    rows = np.arange(len(texts))
    groups = [rows]
    if len(rows) > _SAMPLE_ROWS:
        seen = set("".join(texts.take(_spread(rows)).to_pylist())) | {" "}
        unseen = "[^" + "".join(rf"\x{{{ord(character):x}}}" for character in sorted(seen)) + "]"
        is_unusual = texts.numpy(lambda part: pc.match_substring_regex(part, unseen).fill_null(False))
        is_ascii = texts.numpy(lambda part: pc.string_is_ascii(part).fill_null(True))
        groups = [rows[is_unusual], rows[~is_unusual & ~is_ascii], rows[~is_unusual & is_ascii]]
    for group in groups:
        sample = _spread(group)
        yield from ((row, len(group) / len(sample) / len(rows)) for row in sample.tolist())


def _spread(rows: Integers) -> Integers:
    """Steps of the golden ratio, since even steps could keep missing every other row."""
    if len(rows) <= _SAMPLE_ROWS:
        return rows
    places = np.arange(_SAMPLE_ROWS) * (5**0.5 - 1) / 2 % 1
    return np.unique(rows[(places * len(rows)).astype(np.int64)])
