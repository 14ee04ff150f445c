"""Gradients, and fitting by Levenberg-Marquardt."""
