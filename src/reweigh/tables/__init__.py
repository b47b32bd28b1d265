"""Turn tables and labels, as people have them, into the arrays that the engine reads."""

from reweigh.tables.containers import column_names
from reweigh.tables.encoding import encode
from reweigh.tables.labels import encode_labels
from reweigh.tables.learning import learn_schema
from reweigh.tables.numeric import Matrix
from reweigh.tables.vocabulary import looks_like_text

__all__ = ["Matrix", "column_names", "encode", "encode_labels", "learn_schema", "looks_like_text"]
