"""Segmentation and detection metrics, and their adapters for training engines."""
