"""The dependency graph of a trace, and its replay under changes. docs/whatif.md describes the model."""
