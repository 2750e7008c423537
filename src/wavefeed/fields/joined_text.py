"""The transcripts of all the clips that a scene's row holds, as one."""

import itertools

import numpy as np

from wavefeed.engine.job import Job
from wavefeed.errors import WavefeedError
from wavefeed.fields.sound import Read, Sound
from wavefeed.stores.tables.column import Column


def speaking_reads(sound: Sound) -> list[Read]:
    """Those whose corpus has transcripts, which noise does not."""
    return [read for read in sound.reads if "text" in read.catalogue.holder_of("text").names] or [sound.read]


def refuse_cropped_parts(sound: Sound) -> None:
    cropped = sound.may_crop()
    for read in (read for read in speaking_reads(sound) if read in cropped):
        clip = read.source.clips.describe(int(read.usable_lengths().argmax()))
        raise WavefeedError(
            f"{clip}: may be cropped in this scene, and would then not match its text. For one part's text, ask that "
            'part itself. For all of it, leave long clips out with max_seconds, or give mix length="longest".'
        )


def joined_texts(sound: Sound, job: Job) -> list[str]:
    """In the order in which they start, with a space between them."""
    columns: dict[object, Column] = {
        read.field: read.catalogue.holder_of("text").column("text") for read in speaking_reads(sound)
    }
    rows = [np.empty(0, np.int64)]
    starts = [np.empty(0)]
    texts = list[str]()
    for origin in sound.origins(job):
        if (column := columns.get(origin.audio)) is not None:
            rows.append(origin.heard_in)
            starts.append(np.broadcast_to(-origin.time.offset_seconds / origin.time.scale, len(rows[-1])))
            texts += column.listed(origin.cuts.rows)
    order = np.lexsort((np.concatenate(starts), all_rows := np.concatenate(rows)))
    heard = [(texts[place] or "").strip() for place in order.tolist()]
    bounds = all_rows[order].searchsorted(np.arange(len(job.repeat) + 1)).tolist()
    return [" ".join(filter(None, heard[first:end])) for first, end in itertools.pairwise(bounds)]
