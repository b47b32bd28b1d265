"""Reading a table for a fitted model: by its schema, without guessing again."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from reweigh.cli.dataset.drift import DriftWatch
from reweigh.cli.dataset.holdout import RowKeys
from reweigh.cli.dataset.saved_model import Booster, classes_of, notes_of
from reweigh.cli.dataset.targets import read_votes, respelled_words
from reweigh.cli.messages import InputError, counted, listed, quoted, say
from reweigh.cli.parsing.batch import RowBatch, join, spelled, spellings
from reweigh.cli.parsing.numbers import to_numbers
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.opening import open_reader
from reweigh.cli.reading.reader import Expected, Reader
from reweigh.estimators.internal import fitted_model
from reweigh.model.terms import normal_form

_ROWS_TO_TELL_EMPTY = 20  # in fewer rows, a column may be empty by chance
_WIDE_BATCH_ROWS = 1000


@contextmanager
def open_for_model(
    model: Booster, path: str, options: ReadOptions, *, labelled: bool, **chosen: Any
) -> Iterator["MatchedReader"]:
    """Open a table and find in it the model's columns, any labels, and those `chosen` by option."""
    if fitted_model(model).model.task == "multilabel":
        raise InputError("the model gives each row several labels; use it from Python")
    notes = notes_of(model)
    options = replace(
        options,
        first_year=options.first_year or (notes.first_year if notes.target else None),
        missing=notes.missing + (options.missing or []),
        not_missing=notes.not_missing + (options.not_missing or []),
        keep_totals=options.keep_totals or not labelled,  # predictions line up with the rows
    )
    schema, classes = model.schema_, classes_of(model)
    expected = Expected(
        schema.names or (),
        notes.header if schema.names else False,
        notes.decimal_comma,
        labelled,
        is_text=schema.n_columns == len(schema.text_columns) == 1,
        classes=() if classes is None else spellings(classes.tolist()),
        whole_files=notes.whole_files,
    )
    if os.path.isdir(path) and not expected.is_text:
        raise InputError(f"{path}: is a folder, which only a model of one text column can read")
    with open_reader(path, options, expected) as table:
        yield MatchedReader(model, table, labelled, **chosen)


def _lengthened(batches: Iterable[RowBatch], n_rows: int) -> Iterator[RowBatch]:
    """Join batches until each has `n_rows` rows, or the table ends."""
    waiting: list[RowBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(each.cells.height for each in waiting) >= n_rows:
            yield join(waiting)
            waiting = []
    if waiting:
        yield join(waiting)


class MatchedReader:
    """A table, and which of its columns is which of a model's."""

    def __init__(
        self,
        model: Booster,
        table: Reader,
        labelled: bool,
        target: str | None = None,
        weight: str | None = None,
        ids: Sequence[str] = (),
    ) -> None:
        self._table, self._schema, self._notes = table, model.schema_, notes_of(model)
        self._classes = classes_of(model)
        self._members = set(getattr(model, "members_", ()))  # of a pool
        self._known = [self._schema.name(at) for at in range(self._schema.n_columns)]
        self._orders = dict(self._notes.date_orders)
        self._drift = DriftWatch(model)
        self._remarks: dict[str, str | None] = {}  # at most one on each column
        self.source = table.source
        self.rows = 0  # how many have been read
        self.ids = table.choose_columns(ids, "--id") or list(table.ids)  # to copy to the output
        self.target = "" if target is None else table.choose_column(target, "--target")
        self._weight = weight and table.choose_column(weight, "--weight")
        self._find: Callable[[str], str | None] = table.find_name  # by its name in training
        has_names = self._schema.names and self._notes.header is not False
        if table.texts:  # messages, whatever the model calls them
            self._features, self.target = list(table.texts), table.names[-1]
        elif (table.header and has_names) or not table.has_order:
            self._features = self._match_names(labelled)
        else:
            self._features = self._match_positions(labelled)
        if labelled and (not self.target or self.target in self._features):
            wanted = f" {quoted(self._notes.target)}" if self._notes.target else ""
            raise InputError(f"{self.source}: no target column{wanted}; name it with --target")

    def keys_like(self, trained: RowKeys) -> RowKeys:
        """Find the model's exposure, and the training file's time and weight if they are here."""
        time, weight = (name and self._find(name) for name in (trained.time, trained.weight))
        if not (weight := self._weight or weight) and self._notes.weight:
            why = "it lacks that column" if trained.weight else "--weight would weigh them"
            fitted = f"the model was fitted with --weight {quoted(self._notes.weight)}"
            say(f"{self.source}: {fitted}, but these rows count equally; {why}")
        exposure = self.exposure
        return trained._replace(time=time, group=None, weight=weight, exposure=exposure, ids=())

    @property
    def exposure(self) -> str | None:
        """The column for each unit of which the model predicts, if it has one."""
        if (name := self._notes.exposure) and not self._find(name):
            raise InputError(f"{self.source}: lacks {quoted(name)}, which is the model's exposure")
        return name and self._find(name)

    def batches(self) -> Iterator[tuple[RowBatch, pl.DataFrame | np.ndarray]]:
        """Yield each batch of rows, and the same rows as the model takes them."""
        described = self._schema.special.items()
        special = {self._features[at] for at, column in described if column.kind != "number"}
        empty = set(self._known)
        batches = self._table.batches(set(self._features) - special - set(self.ids))
        # Each column of each batch takes some calls, which a wide table must spread over its rows.
        for batch in _lengthened(batches, min(len(self._table.names) // 4, _WIDE_BATCH_ROWS)):
            X = pl.DataFrame([self._feature(batch, at) for at in range(len(self._features))])
            self.rows += X.height
            empty = {name for name in empty if X[name].null_count() == X.height}
            rows: Any = X
            if not self._schema.names:
                rows = np.array(X.rows(), dtype=object) if special else X.to_numpy()
            yield batch, rows
            self._drift.add(rows)
        if empty and self.rows >= _ROWS_TO_TELL_EMPTY and not self._members:
            say(f"Warning: {self.source}: no values in {listed(sorted(empty))}")
        for remark in filter(None, self._remarks.values()):
            say(remark)
        if changes := self._drift.changes():
            say(f"Warning: {self.source}: since training, {changes}")

    def _feature(self, batch: RowBatch, position: int) -> pl.Series:
        name, known = self._features[position], self._known[position]
        column = self._schema.column(position)
        kind = column.holds[0] if column.holds in (("date",), ("duration",)) else column.kind
        if kind == "date" and (order := batch.date_order(name, self._orders.get(known))):
            if self.rows and order != self._orders.get(known, order):
                raise InputError(
                    f"{self.source}: later dates of {quoted(name)} are {order}, unlike those "
                    "above or in training; give --dates"
                )
            self._orders[known] = order
        if kind == "date":
            self._remarks[name] = self._remarks.get(name) or batch.century_note(name)
            # As levels, and in models before format version 3, dates count in UTC.
            if column.kind == "category" or not self._schema.normalized:
                return batch.dates(name, self._orders.get(known)).alias(known)
        if kind != "category" or not column.categories:
            return batch.read_as(name, kind, self._orders.get(known), column.clock).alias(known)
        if position in self._members and self._classes is not None:
            return read_votes(batch, name, self._classes).alias(known)
        # A model from Python may know its levels as numbers, or with their padding.
        levels = dict(zip(spellings(column.categories), column.categories, strict=True))
        text = batch.text(name, levels)
        coded = pl.Enum(list(levels))
        unseen = text.filter(text.cast(coded, strict=False).is_null()).drop_nulls()
        if len(unseen) and self._schema.normalized:
            spelling = {normal_form(level): level for level in levels}
            retyped = {cell: spelling.get(normal_form(cell), cell) for cell in unseen.unique()}
            text, unseen = text.replace(retyped), unseen.replace(retyped)
        if len(unseen) and (same := respelled_words(unseen, list(levels))):
            text = text.replace(same)
            read = f"read {listed(same)} as {listed(same.values())}"
            self._remarks.setdefault(name, f"{self.source}: in {quoted(name)}, {read}")
        codes = text.cast(coded, strict=False).to_physical()
        if not self._members:
            self._drift.levels[position] += text.count() - codes.count(), text.count()
        if len({isinstance(level, str) for level in levels.values()}) > 1:  # text and numbers
            return pl.Series(known, list(map(levels.get, text)), dtype=pl.Object)
        return pl.Series(known, list(levels.values()), strict=False).gather(codes)

    def _match_names(self, labelled: bool) -> list[str]:
        found = {name: self._table.find_name(name) for name in self._known}
        if absent := [name for name in found if found[name] is None]:
            raise InputError(
                f"{self.source}: lacks {counted(len(absent), 'column')} that the model needs: "
                f"{listed(absent)}; it has {listed(self._table.names)}"
            )
        features = [name for name in found.values() if name]
        if labelled and not self.target:
            others = set(self._table.used_names) - {*features, self._weight}
            if self._notes.target:
                self.target = self._table.find_name(self._notes.target) or ""
            elif len(others) == 1:
                self.target = others.pop()
        return features

    def _match_positions(self, labelled: bool) -> list[str]:
        """Match the training file's columns, or those that the model uses, by their order."""
        target = self._notes.target or ""
        whole = self._notes.columns or [*self._known, target]
        used = {*self._known, self._notes.exposure}
        layouts = [whole, [name for name in whole if name in used or name == target]]
        unlabelled = [[name for name in layout if name != target] for layout in layouts]
        if self.target or not labelled:
            layouts = unlabelled if self.target else [whole, *unlabelled, layouts[1]]
        table = self._table
        # In a few rows, an empty last column may be a real one.
        is_short = len(table.head) < _ROWS_TO_TELL_EMPTY
        widths = sorted({len(table.used_names), len(table.names)}, reverse=is_short)
        for width, aside, layout in product(widths, ([], [*self.ids, self._weight]), layouts):
            names = [name for name in table.names[:width] if name not in (self.target, *aside)]
            found = dict(zip(layout, names, strict=False))
            if len(names) == len(layout) and (labelled or self._may_be_target(found.get(target))):
                self.target, self._find = found.get(target, self.target), found.get
                if bool(table.header) != bool(self._notes.header):
                    say(f"{self.source}: matched columns by position, for want of names")
                features = [found[name] for name in self._known]
                if self._classes is None and target in found and not labelled:
                    self._note_unused_target(features)
                return features
        choice = "" if labelled else f", or {len(whole) - 1} without it; name any other with --id"
        raise InputError(
            f"{self.source}: its {counted(widths[0], 'column')} can only be matched by position, "
            f"and the model needs {len(whole)} with the target as column "
            f"{whole.index(target) + 1}{choice}"
        )

    def _note_unused_target(self, features: list[str]) -> None:
        """Say that a column was passed over, since a feature can look like a numeric target."""
        if doubtful := set(self.ids) & set(features):
            raise InputError(
                f"{self.source}: {quoted(self.target)} could be the target, or a feature if "
                f"{listed(doubtful)} is none; give files with headers, or leave out --id"
            )
        say(f"{self.source}: took {quoted(self.target)} for the target, and passed it over")

    def _may_be_target(self, name: str | None) -> bool:
        """Tell a target, or a filler in its place, from a feature that an id has shifted."""
        if name is None:
            return True
        values = set(spelled(self._table.head[name].cast(pl.String)).drop_nulls())
        if self._classes is None:
            text = pl.Series(list(values), dtype=pl.String)
            numbers = to_numbers(text, self._table.decimal.mark).drop_nulls()
            within = numbers.is_between(*self._notes.target_range or (-np.inf, np.inf)).sum()
            return len(numbers) - within <= max(1, within)
        known = set(spellings(self._classes.tolist()))
        return len(values - known) <= max(1, len(values & known)) or (
            {value.casefold().rstrip(".") for value in values} <= set(map(str.casefold, known))
        )
