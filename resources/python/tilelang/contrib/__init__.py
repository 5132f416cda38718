"""Only the queries about the target."""
