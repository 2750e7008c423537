"""Programs whose states are kept in fixtures/states-*.json: by two releases, and with a digest of the order.

`python stored_states.py FILE` writes such a file with whichever wavefeed is on the path.
"""

import json
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from helpers import write_corpus, write_pieces, write_tracks

import wavefeed as wf


def write_corpora(folder):
    write_corpus(folder / "speech", range(2000, 10000, 400))
    write_tracks(folder / "songs", [5000, 7000, 6000], ["vocals", "drums"])
    write_pieces(folder / "pieces", [40, 60])
    return folder


def doubled(samples, sample_rate):
    return np.tile(samples, 2)


def programs(folder):
    """By name: the task's class, its corpus, its options and the loader's."""
    speech = wf.Corpus.open(folder / "speech").with_column("speaker", [row % 4 for row in range(20)])
    overlay, stems = f"overlay[source={folder / 'speech'},snr=9~2]", {"stems": ["vocals", "drums"]}
    effects = [overlay, "volume[dbfs=-9]", "speed[factor=0.9~0.1]", "tempo[factor=0.8]"]
    others = ["one_of[time_stretch,noise]", "spec_augment", wf.effects.Call(doubled, stretch=2)]
    by_size, by_seconds = {"batch_size": 3}, {"batch_seconds": 2.5}
    return {
        "by size": ("Speech", speech, {"augment": effects}, by_size),
        "by seconds": ("Speech", speech, {"augment": effects}, by_seconds),
        "groups of effects": ("Speech", speech, {"augment": others}, {"batch_seconds": 4}),
        "weighted": ("Speech", speech, {}, by_seconds | {"temperature": 2, "weigh_by": "speaker"}),
        "by tokens": ("Speech", speech, {}, {"batch_tokens": 70}),
        "grouped": ("Speech", speech, {}, {"batch_size": 4, "group_by": "speaker", "group_size": 2}),
        "windows": ("Excerpts", speech, {"seconds": 0.2, "hop_seconds": 0.15}, {"batch_size": 6}),
        "remixed": ("Mixtures", folder / "songs", stems | {"seconds": 0.3, "hop_seconds": 0.1}, by_size),
        "notes": ("Notes", folder / "pieces", {"length": 8, "step": 4}, by_size),
    }


def loader_of(program, task_changes=(), **loader_changes):
    kind, corpus, of_task, of_loader = program
    task = getattr(wf, kind)(corpus, **of_task | dict(task_changes))
    return wf.Loader(task, **{"seed": 3, "threads": 0} | of_loader | loader_changes)


def stored(loader):
    loader.set_epoch(1)
    list(islice(loader, 2))
    state = loader.state_dict()
    loader.load_state_dict(state)
    return {"state": state, "rest": [batch["ids"] for batch in loader]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = []
        for name, each in programs(write_corpora(Path(scratch))).items():
            try:
                lines.append(f"{json.dumps(name)}: {json.dumps(stored(loader_of(each)))}")
            except (TypeError, AttributeError, wf.WavefeedError) as error:
                print(f"This wavefeed cannot run {name!r}: {error}")
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
