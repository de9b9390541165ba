"""Cross-validation, ablation, interval calibration and pseudo-labelling."""
