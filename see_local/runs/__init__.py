"""The run folder, its migrations and its exports."""
