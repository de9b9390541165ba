"""Bundles, runtimes, quality control, and the one pipeline from a photo to its result."""
