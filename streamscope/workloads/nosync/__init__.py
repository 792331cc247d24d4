"""Table operations that call one algorithm per column, with and without a sync after each."""
