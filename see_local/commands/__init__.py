"""One module for each command that reads rows or runs a model."""
