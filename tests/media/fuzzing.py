"""Reads damaged copies of a folder's files: `python fuzzing.py FOLDER SEED COPIES_OF_EACH`.

It prints each copy's name before reading it, so that a crash can be repeated, and then the counts as JSON.
"""

import faulthandler
import json
import logging
import resource
import sys
from collections import Counter
from pathlib import Path

import numpy as np

import wavefeed as wf

MOST_BYTES, MOST_SECONDS_EACH = 6 << 30, 120  # The first of each kind may compile kernels.
PIECES = [
    *(bytes([each]) for each in b'\0\x7f\x80\xff\n\t ,"-.9'),
    *(b"\0" * 4, b"\xff" * 4, b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", b"1e999", b"1e308", b"nan", b"9" * 5000),
    *(b"ID3", b"TAG", b"OggS\0", b"MTrk", b"\xff\x2f\0", "\xb2".encode(), b"1" * 30),
]
LABEL_SUFFIXES = (".rttm", ".ctm", ".TextGrid", ".lab", ".tsv", ".jsonl")


def damaged(content, random):
    for _ in range(random.integers(1, 4)):
        # Headers lie at the start, or for MP4 at the end.
        share = random.choice([random.random(), random.random() ** 6, 1 - random.random() ** 6])
        place, other = int(share * len(content)), random.integers(len(content) + 1)
        piece = PIECES[random.integers(len(PIECES))]
        flipped = bytes(byte ^ 1 << random.integers(8) for byte in content[place : place + 1])
        edits = [(1, flipped), (1, flipped), (len(piece), piece), (0, piece), (random.integers(300), b"")]
        edits += [(0, content[other : other + 500]), (len(content), content * random.integers(2))]
        removed, inserted = edits[random.integers(len(edits))]
        content = content[:place] + inserted + content[place + removed :]
    return content


def read(file, recording):
    if file.suffix in (*LABEL_SUFFIXES, ".mid"):
        recording.with_events("words", file).events(0, "words")
    if file.suffix not in LABEL_SUFFIXES:
        corpus = wf.Corpus.open(file, events=False)
        for row, clip in enumerate(corpus.table.to_pylist()):
            if not clip["channels"]:
                assert len(corpus.notes(row)["end"]) == clip["frames"]
                continue
            corpus.audio(row, clip["frames"] // 2, 999)
            assert corpus.audio(row).shape == (clip["channels"], clip["frames"])


def main(folder, seed, copies):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    logging.disable()
    counts, recording = Counter(), wf.Corpus.open(folder / "a.wav", events=False)
    (scratch := folder.with_name(f"damaged-{seed}")).mkdir(exist_ok=True)
    for kind, original in enumerate(sorted(folder.iterdir())):
        read(original, recording)
        for number in range(copies):
            print(original.name, number, flush=True)
            faulthandler.dump_traceback_later(MOST_SECONDS_EACH, exit=True)
            file = scratch / original.name
            file.write_bytes(damaged(original.read_bytes(), np.random.default_rng([seed, kind, number])))
            try:
                read(file, recording)
                counts["read"] += 1
            except wf.WavefeedError:
                counts["refused"] += 1
            except Exception as error:  # noqa: BLE001  # All are counted, and the test fails on any.
                counts[f"{original.name} {number}: {error!r:.200}"] += 1
    print(json.dumps(counts))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
