"""coop: one small network scores each open place, and is trained on the whole fleet's cost."""
