"""The round loop, one small rule for each algorithm, and the link to probabilities."""
