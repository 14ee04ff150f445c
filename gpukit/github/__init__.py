"""What the GitHub workflows decide and post. It needs the `github` extra."""
