"""The search for a node's best split. `splitter` gives the steps, and the file for each."""
