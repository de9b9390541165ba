"""`cupdisc finetune`: adapting a segmenter to the outlines of one grader, and checking the result."""
