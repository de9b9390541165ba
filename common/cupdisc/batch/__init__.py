"""The batch runner: the journal, worker processes and ranks that fill a results directory."""
