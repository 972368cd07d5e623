"""One module for each feature. Each has `run_benchmark(bench)`, which yields its measurements."""
