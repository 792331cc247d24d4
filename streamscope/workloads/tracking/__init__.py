"""A small track finder for a seven-layer silicon detector, in three ways of using CUDA streams."""
