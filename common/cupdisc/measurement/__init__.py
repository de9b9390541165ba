"""From a mask to ratios."""
