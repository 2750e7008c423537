"""Recognising and parsing the corpora that people publish, one module for each family."""
