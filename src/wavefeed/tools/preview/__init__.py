"""The preview page: a loader's examples, to see and to hear."""
