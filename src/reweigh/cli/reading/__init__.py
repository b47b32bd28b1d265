"""From a file as people have it to named columns of cells, a batch of rows at a time."""
