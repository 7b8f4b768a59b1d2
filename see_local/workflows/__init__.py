"""Where the parts are put together, for the command line and for Python callers alike."""
