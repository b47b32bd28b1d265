"""What the commands print and write: scores, predictions and the report."""
