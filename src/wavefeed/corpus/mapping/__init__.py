"""Running a function over a corpus, and keeping what it gives."""
