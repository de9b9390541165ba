"""Find and read photos and masks."""
