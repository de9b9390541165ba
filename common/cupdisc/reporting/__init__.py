"""Statistics, tables and plots for reports."""
