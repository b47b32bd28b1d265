"""Prediction from a finished forest."""
