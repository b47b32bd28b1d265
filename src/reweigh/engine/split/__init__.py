"""The search for a node's best split. `splitter` gives the phases, and the file for each."""
