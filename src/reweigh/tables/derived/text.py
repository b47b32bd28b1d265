"""Learn a text column from its cells, and convert cells to the terms that they contain."""

from collections import Counter
from collections.abc import Sequence
from operator import or_

import numpy as np
from scipy.sparse import csr_array

from reweigh.model.schema import Column
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables.cells import Cells
from reweigh.tables.columns import Learned
from reweigh.tables.derived.matching import find_terms
from reweigh.tables.derived.vocabulary import FEWEST_TEXTS, learn_terms, looks_like_text

Parts = Sequence[tuple[Cells, np.ndarray | None]]
"""A shard's parts of one column, each with its rows' weights. Rows of weight 0 play no part."""

NO_TERMS = f"is left out: it is text, but no term is in {FEWEST_TEXTS} different rows of it"


def is_free_text(parts: Parts, comm: Communicator = LOCAL) -> bool:
    """Apply text_features="auto". A categorical dtype is taken at its word."""
    if not comm.max(any("text" in cells.types() and not cells.categorical for cells, _ in parts)):
        return False
    rows: Counter[str] = Counter()
    for cells, weight in parts:
        if cells.types():
            totals = cells.totals(None if weight is None else weight > 0).astype(int).tolist()
            rows.update(dict(zip(map(str, cells.values.tolist()), totals, strict=True)))
    return looks_like_text(+rows, comm)


def learn_text(parts: Parts, comm: Communicator = LOCAL) -> Learned:
    """Describe a text column."""
    types = comm.allreduce({each for cells, _ in parts for each in cells.types()}, or_)
    if types and "text" not in types:
        raise ValueError(f"it is in text_features, but holds {max(types)} values")
    terms = learn_terms(_texts(parts), comm)
    return Column("text", derived=terms), None if terms else NO_TERMS


def term_matrix(cells: Cells, column: Column) -> csr_array:
    """Mark the terms that each row contains. A missing text contains none."""
    if not cells.types():
        return csr_array((cells.n_rows, len(column.derived)), dtype=np.float32)
    found = find_terms([*map(str, cells.values.tolist()), ""], column.derived)
    return found[cells.positions]


def _texts(parts: Parts) -> list[str]:
    present = (cells.values[cells.totals(weight) > 0] for cells, weight in parts if cells.types())
    return list({str(value) for values in present for value in values.tolist()})
