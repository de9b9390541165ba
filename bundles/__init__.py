"""The shipped MONAI bundles, installed as package data."""
