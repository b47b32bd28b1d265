"""What a fit adds to its model after the last round."""
