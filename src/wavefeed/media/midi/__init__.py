"""Notes, and the files that hold them."""
