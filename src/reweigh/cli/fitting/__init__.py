"""What `reweigh fit` takes beside a local table: files on a cluster, and sequences."""
