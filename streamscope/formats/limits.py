"""Sizes beyond which a file is refused. Each lies far above real use; docs/formats.md lists them."""

MAX_NESTING = 200  # levels of JSON arrays and objects
MAX_NAME_LENGTH = 1 << 20  # characters in the name of a kernel, call or range; C++ templates reach 100,000
MAX_DATABASE_BYTES = 256 << 30  # of an Nsight Systems export or report, which stays on disk
