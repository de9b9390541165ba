"""From results directories to a study: tables by eye and patient, agreement with a grader, and a report."""
