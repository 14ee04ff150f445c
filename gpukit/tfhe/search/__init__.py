"""The search for the cheapest secure parameters. docs/parameters.md has the model."""
