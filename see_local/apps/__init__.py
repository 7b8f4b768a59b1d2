"""The user's application: its copy, its workers, and the endpoint that they call."""
