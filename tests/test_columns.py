import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from hypothesis import given
from hypothesis import strategies as st

import wavefeed as wf
from wavefeed.corpus.column import Column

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


def test_filtering_and_feeding_leave_the_strings_mapped(clips, tmp_path):
    clips.with_column("notes", ["x" * 500_000] * len(clips)).pack(tmp_path / "pack")
    before = pa.total_allocated_bytes()
    corpus = wf.Corpus.open(tmp_path / "pack").filter(pc.field("frames") > 2000)
    loader = wf.Loader(wf.Speech(corpus, max_seconds=0.5, columns="notes"), batch_seconds=1, shuffle="shards")
    assert len(loader.batch(0)["notes"][0]) == 500_000
    assert pa.total_allocated_bytes() - before < 500_000
