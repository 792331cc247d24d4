"""GPU programs to study. They use the public API like any other client."""
