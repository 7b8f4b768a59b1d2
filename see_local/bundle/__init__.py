"""A folder that carries see-local, its dependencies, models and tasks to a machine with no network."""
