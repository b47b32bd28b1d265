"""The input matrix, and its sorted and binned columns."""
