"""The kinds of data that `reweigh fit` takes: a table, files on a cluster, sequences."""
