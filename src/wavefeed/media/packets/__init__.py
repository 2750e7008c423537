"""Compressed audio as a table of packets, of which one native call decodes just those that a window needs."""
