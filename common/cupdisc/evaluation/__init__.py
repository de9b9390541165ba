"""Scoring predictors on a dataset, and the evaluation report."""
