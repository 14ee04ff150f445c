"""A hash table from 64-bit keys to vectors, which evicts when it is full and hands back what it evicts."""

from gpukit.table.entries import Entries
from gpukit.table.table import HashTable

__all__ = ["Entries", "HashTable"]
