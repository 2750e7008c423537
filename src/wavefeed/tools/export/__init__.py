"""Writing a task's output to disk."""
