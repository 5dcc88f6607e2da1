"""The command line, and what runs and observes a live testbed."""
