"""Studies of how far `gpukit compare` can be trusted. docs/comparing.md has their figures."""
