"""A session's event journal and commands, and the host's state."""
