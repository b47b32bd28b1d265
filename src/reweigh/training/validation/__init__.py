"""Rows that are not trained on: choosing them, and scoring a model on them as it grows."""
