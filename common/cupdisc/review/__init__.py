"""The local server of `cupdisc review`, on which outlines are accepted, corrected or excluded."""
