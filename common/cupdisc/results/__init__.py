"""The file formats of a results directory."""
