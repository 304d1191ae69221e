"""nearish against its targets and against other libraries. Run `python -m benchmarks --help`."""
