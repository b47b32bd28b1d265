"""Growing a tree node by node, and the weights of its rows."""
