"""Several copies of one engine, each in a Ray actor."""
