"""The public tasks. Each checks its options, and declares its examples, its signals and the keys of its batches."""
