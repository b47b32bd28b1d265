"""Features that are derived from a column: the parts of a date, and the terms of a text."""
