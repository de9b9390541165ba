"""The dataset format and the converters to it."""
