"""What Lightning, Transformers and Accelerate need of a loader, beyond what a hand-written loop does."""
