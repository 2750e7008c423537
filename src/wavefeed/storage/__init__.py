"""Where files live: on disk, on object storage, and in the cache between the two."""
