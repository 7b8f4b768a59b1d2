"""Opens a task, its models and its folder, once."""
