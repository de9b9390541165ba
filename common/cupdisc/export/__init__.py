"""Packing bundles as zips, and exporting their networks to ONNX."""
