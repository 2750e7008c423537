import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import refused
from hypothesis import given
from hypothesis import strategies as st

from wavefeed.stores.tables.column import Column

VALUES = st.lists(st.none() | st.sampled_from(["", "a", "é", "long " * 5]), max_size=5)


@given(st.lists(VALUES, min_size=1, max_size=4).filter(any), st.data())
def test_a_column_reads_like_a_list(chunks, data):
    values = [value for chunk in chunks for value in chunk]
    picks = data.draw(st.none() | st.lists(st.integers(0, len(values) - 1), min_size=1, max_size=9))
    column = Column(pa.chunked_array(chunks, pa.string()), picks and np.array(picks))
    values = [values[row] for row in picks or range(len(values))]
    rows = np.arange(len(values))[::-1]
    assert column.take(rows).to_pylist() == [column[row] for row in rows] == values[::-1]
    assert column.distinct() == list(dict.fromkeys(values))
    assert column.first_missing() == (values.index(None) if None in values else None)
    codes, known = column.codes()
    assert [None if code < 0 else known[code] for code in codes] == values
    assert None in values or column.may_repeat() == (len(set(values)) < len(values))


def test_an_expression_picks_the_rows_that_a_mask_does(clips, monkeypatch):
    for module in ("stores.clips", "stores.tables.column"):
        monkeypatch.setattr(f"wavefeed.{module}.SLICE_ROWS", 5)
    values = [None if row % 7 == 0 else row % 4 for row in range(37)]
    corpus = clips.with_column("n", values)
    rows = list(zip(clips.table["id"].to_pylist(), values, strict=True))
    nonzero = corpus.filter(pc.field("n") != 0)
    for chosen, expected in [
        (nonzero, [name for name, n in rows if n]),
        (nonzero.filter(pc.scalar(6) / pc.field("n") == 3), [name for name, n in rows if n == 2]),  # Never 6 / 0.
        (corpus.filter(pc.scalar(True)), [name for name, _ in rows]),
        (corpus.filter(pc.scalar(False)).filter(pc.field("n") > 0), []),
    ]:
        assert chosen.table["id"].to_pylist() == expected
    with refused("int64", "booleans"):
        corpus.filter(pc.field("n"))


FEEDER = """
import sys, pyarrow as pa, pyarrow.compute as pc, wavefeed as wf
corpus = wf.Corpus.open(sys.argv[1]).filter(pc.field("frames") > 2000)
loader = wf.Loader(wf.Speech(corpus, max_seconds=0.5, columns="notes"), batch_seconds=1, shuffle="shards")
peak_bytes = pa.default_memory_pool().max_memory()
print(len(loader.batch(0)["notes"][0]), peak_bytes, pa.total_allocated_bytes())
"""


@pytest.mark.slow
def test_filtering_and_feeding_leave_the_strings_mapped(clips, tmp_path):
    """In a new process, since Arrow's peak cannot be reset."""
    clips.with_column("notes", ["x" * 500_000] * len(clips)).pack(tmp_path)
    printed = subprocess.check_output([sys.executable, "-c", FEEDER, tmp_path], timeout=120)
    string_bytes, peak_bytes, held_bytes = map(int, printed.split())
    assert max(peak_bytes, held_bytes) < string_bytes == 500_000
