"""From a host with an empty cache to the first batch, for millions of rows in tars on a web server."""

import json
import shutil
import statistics

from benchmarks.remote import TAR_CLIPS, many_rows, on_a_new_host
from benchmarks.timing import RUNS, print_table
from benchmarks.web_server import serving
from benchmarks.workload import Workload

_TARS = (500, 5000)
# The last step of index_tars. The whole would read every tar again, since their indexes are copies.
_STORING = """
import pathlib, sys
from wavefeed.corpus.parsing.layout import Source
from wavefeed.corpus.tar_table import store_table, tar_layout
source = Source(pathlib.Path(sys.argv[1]), (), {}, None, "utf-8-sig", "raise")
store_table(source, tar_layout(source, None))
"""
_STARTING = """
import json, re, sys, time
started = time.perf_counter()
import wavefeed as wf
corpus = wf.Corpus.open(sys.argv[1])
opened = time.perf_counter()
next(iter(wf.Loader(wf.Speech(corpus, features="kaldi"), batch_size=32)))
peak_gb = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1e6
print(json.dumps([opened - started, time.perf_counter() - started, peak_gb]))
"""


def run(workload: Workload) -> None:
    table = []
    for tars in _TARS:
        folder = many_rows(workload.folder / f"served-{tars}", tars)
        with serving(folder) as site:
            url = f"{site}/{{0000..{tars - 1:04}}}.tar"
            on_a_new_host(_STORING, url)
            runs = [json.loads(on_a_new_host(_STARTING, url)) for _ in range(RUNS)]
        figures = (f"{statistics.median(each):.1f}" for each in zip(*runs, strict=True))
        table.append([f"{tars * TAR_CLIPS:,}", f"{tars:,}", *figures])
        shutil.rmtree(folder)
    print_table(["Rows", "Tars", "Opened, s", "First batch, s", "Peak memory, GB"], table)
