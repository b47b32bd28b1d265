"""From a table to X and y: for a new model, or as a saved one needs them."""
