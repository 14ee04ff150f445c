"""The asv suite. asv imports this before it forks, so nothing here may touch CUDA at import."""
