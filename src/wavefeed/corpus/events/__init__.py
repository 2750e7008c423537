"""Reading labels in time, and matching them to a corpus's rows."""
