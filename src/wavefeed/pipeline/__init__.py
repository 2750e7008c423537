"""The stages that every task makes its batches with. docs/architecture.md follows a batch through them."""
