"""Opening and resuming a pack of millions of rows, in new processes."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.timing import RUNS, print_table
from benchmarks.workload import Workload
from wavefeed.stores.pack_format import HEADER_NAME, read_pack_header
from wavefeed.stores.packing import described_index
from wavefeed.system.folders import Folder
from wavefeed.system.headers import write_header

_ROWS = (1_000_000, 10_000_000)
_CASES = {
    "Shuffled": {},
    "By shards": {"shuffle": "shards"},
    "By shards, mixing 8 languages": {"shuffle": "shards", "temperature": 2, "weigh_by": "language"},
}
_PROGRAM = """
import itertools, json, logging, re, sys, threading, time
logging.disable()
import wavefeed as wf
pack, options, state = json.loads(sys.argv[1])
private_mb = []
def watch():
    while True:
        private_mb.append(int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024)
        time.sleep(0.01)
threading.Thread(target=watch, daemon=True).start()
started = time.perf_counter()
loader = wf.Loader(wf.Speech(pack), batch_seconds=200, threads=2, **options)
if state:
    loader.load_state_dict(state)
batches = iter(loader)
next(batches)
seconds = time.perf_counter() - started
sum(1 for _ in itertools.islice(batches, 50))
late = {"epoch": 37, "cursor": len(loader) * 9 // 10, "checksum": None}
print(json.dumps([seconds, max(private_mb), loader.state_dict() | late]))
"""


def run(workload: Workload) -> None:
    table = []
    for rows in _ROWS:
        pack = _generated(workload.pack, workload.folder / f"{rows}.pack", rows)
        for name, options in _CASES.items():
            late = _measured(pack, options, None)[2]
            runs = [[_measured(pack, options, state) for state in (None, late)] for _ in range(RUNS)]
            seconds = [statistics.median(each[0] for each in side) for side in zip(*runs, strict=True)]
            private_mb = max(each[1] for pair in runs for each in pair)
            table.append([name, f"{rows:,}", *(f"{each:.1f}" for each in seconds), f"{private_mb:.0f}"])
    header = ["Order", "Rows", "Open to first batch, s", "The same, resuming late, s", "Peak private memory, MB"]
    print_table(header, sorted(table, key=lambda cells: list(_CASES).index(cells[0])))


def _measured(pack: Path, options: dict[str, object], state: object) -> list:
    command = [sys.executable, "-c", _PROGRAM, json.dumps([str(pack), options, state])]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _generated(small: Path, folder: Path, rows: int) -> Path:
    """A whole index, with distinct ids and paths. Its shards are links to the small pack's."""
    header = read_pack_header(Folder(str(small)))
    own, own_shards = pa.ipc.open_file(small / header["index"]["name"]).read_all(), header["shards"]
    copies, places = np.divmod(np.arange(rows), len(own))
    numbers = pa.array(np.arange(rows)).cast(pa.string())
    columns = dict(zip(own.column_names, own.take(places).columns, strict=True)) | {
        "id": pc.binary_join_element_wise("speaker-chapter-", numbers, ""),
        "path": pc.binary_join_element_wise("/corpora/speech/speaker/chapter/", numbers, ".flac", ""),
        "language": pa.array(list("abcdefgh")).take((8 * (copies / (copies[-1] + 1)) ** 3).astype(int)),
        "audio_shard": own["audio_shard"].to_numpy()[places] + copies * len(own_shards),
    }
    folder.mkdir()
    header["shards"] = []
    for number in range(columns["audio_shard"][-1] + 1):
        shard = own_shards[number % len(own_shards)]
        header["shards"].append(shard | {"name": f"shard-{number:05}-{shard['name'].rpartition('-')[2]}"})
        (folder / header["shards"][-1]["name"]).hardlink_to(small / shard["name"])
    index, file = pa.table(columns).combine_chunks(), folder / header["index"]["name"]
    with pa.ipc.new_file(file, index.schema) as writer:
        writer.write_table(index)
    write_header(folder / HEADER_NAME, header["version"], header | {"index": described_index(file)}, checksum=True)
    return folder
