"""The vector type, and the kernels and buffers that several parts share."""
