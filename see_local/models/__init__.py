"""Model aliases, weights and hardware: everything that comes before an engine starts."""
