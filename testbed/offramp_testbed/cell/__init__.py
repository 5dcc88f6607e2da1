"""The single cell's side of the command line: its results, its training runs and its launcher."""
