"""What every bundle's train.json runs on."""
