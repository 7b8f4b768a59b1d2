"""The embedded engine, which needs only torch and transformers."""
