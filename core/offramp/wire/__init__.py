"""What the live services share: the generated stubs, and the plumbing around their state objects."""
