"""Other ways of doing the same work, timed in the same run."""
