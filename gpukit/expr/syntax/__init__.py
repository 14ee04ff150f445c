"""Turns text into postfix: the dialects, the parsers for both devices, and constant folding."""
