"""How busy eight ranks are, if a step lasts until the slowest is done and a batch costs rows × longest row²."""

import lhotse
import numpy as np
from lhotse.dataset import DynamicBucketingSampler

import wavefeed as wf
from benchmarks.models import like_librispeech
from benchmarks.timing import print_table
from benchmarks.workload import Workload

RANKS, BATCH_SECONDS = 8, 300
QUADRATIC_SECONDS = 15


def run(workload: Workload) -> None:
    corpus = like_librispeech(workload)
    task = wf.Speech(corpus, features=None, text=None)
    seconds = corpus.table["frames"].to_numpy() / corpus.table["rate"].to_numpy()
    by_id = dict(zip(corpus.table["id"].to_pylist(), seconds, strict=True))
    cuts = lhotse.CutSet.from_cuts(lhotse.MonoCut(name, 0, each, 0) for name, each in by_id.items())

    def ours(rank: int, **options: int) -> list[list[float]]:
        loader = wf.Loader(task, batch_seconds=BATCH_SECONDS, rank=rank, world_size=RANKS, **options)
        return [[by_id[name] for name in batch["ids"]] for batch in loader]

    def theirs(rank: int, **options: int) -> list[list[float]]:
        sizes = {"max_duration": BATCH_SECONDS, "num_buckets": 30, "buffer_size": 30000}
        sampler = DynamicBucketingSampler(cuts, shuffle=True, rank=rank, world_size=RANKS, **sizes, **options)
        return [[cut.duration for cut in batch] for batch in sampler]

    contenders = {
        "wavefeed": (ours, {}),
        "`bucket_run=8`": (ours, {"bucket_run": RANKS}),
        "`quadratic_seconds=15`": (ours, {"quadratic_seconds": QUADRATIC_SECONDS}),
        "Both": (ours, {"bucket_run": RANKS, "quadratic_seconds": QUADRATIC_SECONDS}),
        "Lhotse, 30 synchronised buckets": (theirs, {}),
        "The same with `quadratic_duration=15`": (theirs, {"quadratic_duration": QUADRATIC_SECONDS}),
    }
    rows = []
    for name, (batches_of, options) in contenders.items():
        costs = np.array([list(map(_cost, batches_of(rank, **options))) for rank in range(RANKS)])
        spent = RANKS * costs.max(axis=0).sum()
        useful = sum(_cost([each]) for each in seconds)
        rows.append([name, f"{costs.sum() / spent:.1%}", f"{useful / spent:.1%}"])
    print_table(["Batches", "Busy", "Busy with what is not padding or repeated"], rows)


def _cost(seconds: list[float]) -> float:
    return len(seconds) * max(seconds) ** 2
