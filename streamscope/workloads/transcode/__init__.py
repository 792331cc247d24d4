"""One video session: decode, scale and encode on the GPU."""
