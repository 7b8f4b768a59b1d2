"""The client for a model's server. It needs only Python."""
