"""Files, locks, object storage, threads, forks and Ray."""
