"""YAML files that describe a loader."""
