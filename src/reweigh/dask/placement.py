"""Choosing which worker fits on which rows."""

from collections.abc import Sequence


def assign_rows(
    spans: Sequence[range], locations: Sequence[Sequence[str]], workers: Sequence[str], stay: bool
) -> dict[str, list[range]]:
    """Give each worker an even share of the rows, and move as few of them as that allows.

    Parameters
    ----------
    spans : sequence of range
    locations : sequence of sequence of str
        The workers that hold each span.
    workers : sequence of str
    stay : bool
        Whether a span stays with a worker that holds it, even beyond that worker's share.

    Returns
    -------
    dict
        The rows of each worker that has any, in order.
    """
    quota = -(-sum(map(len, spans)) // len(workers))
    spare = dict.fromkeys(workers, quota)
    assigned: dict[str, list[range]] = {worker: [] for worker in workers}

    def give(span: range, choice: Sequence[str], whole: bool = False) -> range:
        worker = max(choice, key=spare.__getitem__)
        taken = span if whole else span[: max(spare[worker], 0)]
        assigned[worker] += [taken] if taken else []
        spare[worker] -= len(taken)
        return span[len(taken) :]

    present = [[worker for worker in holders if worker in spare] for holders in locations]
    left = [give(span, at, stay) if at else span for span, at in zip(spans, present, strict=True)]
    for span in left:
        while span:
            span = give(span, workers)
    return {
        worker: sorted(own, key=lambda span: span.start) for worker, own in assigned.items() if own
    }
