"""Generated from protos/ by `make generated`."""
