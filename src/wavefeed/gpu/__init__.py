"""Transfers to a GPU, and its kernels. Import it only where PyTorch is known to be there."""
