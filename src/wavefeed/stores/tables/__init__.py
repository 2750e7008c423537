"""Reading the Arrow table of a corpus: its columns, ids and stems."""
