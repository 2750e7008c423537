"""Windows of 64 notes from the MAESTRO performances, beside fortepyan."""

import json
import tempfile
import tracemalloc
from pathlib import Path

import datasets
import fortepyan
import numpy as np
import pandas as pd
import pretty_midi
from fortepyan.midi.tools import apply_sustain

import wavefeed as wf
from benchmarks.timing import cores, median_seconds, print_table
from benchmarks.workload import Workload
from wavefeed.system.engines import Engine
from wavefeed.tools.export.clips import Destination
from wavefeed.tools.export.notes import export_notes

_LENGTH, _STEP, _ROWS, _BATCHES = 64, 16, 256, 1000


def run(workload: Workload) -> None:
    folder = workload.data / "midi" / "maestro"
    corpus = wf.Corpus.open(folder, layout="midi")
    pieces, random = list(map(_piece, corpus.table["path"].to_pylist())), np.random.default_rng(0)
    loader = wf.Loader(wf.Notes(corpus), batch_size=_ROWS, batches_per_epoch=_BATCHES, drop_last=True, threads=0)

    def slices() -> None:
        for piece in (pieces[number] for number in random.integers(len(pieces), size=_ROWS)):
            start = int(random.integers(piece.size - _LENGTH))
            piece[start : start + _LENGTH]

    with tempfile.TemporaryDirectory() as out, cores(1):
        batches = median_seconds({"ours": lambda: sum(1 for _ in loader), "peer": slices})
        exports = median_seconds(
            {
                "ours": lambda: export_notes(
                    wf.Corpus.open(folder),
                    {"sustain": 62},
                    {"threads": 0},
                    "parquet",
                    Destination(Path(out, "ours"), Engine(), max),
                ),
                "peer": lambda: _export(corpus.table["path"].to_pylist(), Path(out, "peer.parquet")),
            }
        )
    ours, theirs = _ROWS * _BATCHES / batches["ours"], _ROWS / batches["peer"]
    rows = [
        ["Windows a second, in batches of 256", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.0f}×"],
        [
            "Seconds from 12 MIDI files to Parquet",
            *(f"{each:.3f}" for each in exports.values()),
            f"{exports['peer'] / exports['ours']:.0f}×",
        ],
    ]
    print_table(["Measure", "wavefeed", "Peer", "Ratio"], rows)
    for step in (_STEP, 1):
        tracemalloc.start()
        task = wf.Notes(corpus, step=step)
        sum(1 for _ in wf.Loader(task, batch_size=_ROWS, threads=0))
        print(f"\nAn epoch of {len(task):,} windows takes at most {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB.")
        tracemalloc.stop()


def _piece(path: str) -> fortepyan.MidiPiece:
    (piano,) = pretty_midi.PrettyMIDI(path).instruments
    notes = pd.DataFrame(
        [(n.pitch, n.velocity, n.start, n.end) for n in piano.notes], columns=["pitch", "velocity", "start", "end"]
    )
    pedal = pd.DataFrame(
        [(c.time, c.value) for c in piano.control_changes if c.number == 64], columns=["time", "value"]
    )
    return fortepyan.MidiPiece(apply_sustain(notes.sort_values("start", ignore_index=True), pedal, 62), {"path": path})


def _export(paths: list[str], out: Path) -> None:
    """It does not look for pauses, which would cost it more."""
    records, random = [], np.random.default_rng(0)
    for piece in map(_piece, paths):
        for start in random.permutation(piece.size - _LENGTH)[: 1 + (piece.size - _LENGTH) // _STEP].tolist():
            window = piece[start : start + _LENGTH]
            records.append({"notes": window.df.to_dict("list"), "source": json.dumps(window.source)})
    datasets.disable_progress_bars()
    datasets.Dataset.from_list(records).to_parquet(out)
