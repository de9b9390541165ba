"""Serving the segmenters in MONAI Label."""
