"""MONAI transforms for the bundles' configs."""
