"""The `wavefeed` command."""
