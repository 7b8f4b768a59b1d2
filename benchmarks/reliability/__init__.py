"""Whether a run survives being stopped."""
