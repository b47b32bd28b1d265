"""`reweigh explain`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from reweigh.cli.dataset import saved_model
from reweigh.cli.dataset.matching import open_for_model
from reweigh.cli.dataset.saved_model import Booster, classes_of, load_model, with_chances
from reweigh.cli.messages import InputError, counted, say
from reweigh.cli.options import ExplainOptions, Points
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.reader import distinct_names
from reweigh.cli.results.summary import show_team
from reweigh.cli.results.writing import check_output, write_table
from reweigh.cli.terminal import computing, show, show_table
from reweigh.estimators.internal import encode_rows, fitted_model, main_features
from reweigh.explain.display import cell_text
from reweigh.explain.scorecard import Scorecard, format_points
from reweigh.explain.wording import describe_absence

_ROWS_AT_ONCE = 1000  # contributions take rows x columns x classes numbers
_ROUNDING = 1e-15  # of a row's largest contribution


class _Rows(NamedTuple):
    """Some rows of a file: as the model takes them, and as the user knows them."""

    X: Any
    place: str  # what goes before a line number
    titles: pl.DataFrame  # the line number, and then the --id columns


def run(model_path: str, path: str | None, options: ExplainOptions, reading: ReadOptions) -> None:
    """Describe a model or, given a table, the reasons for its predictions."""
    top, log_odds, output = options.top, options.log_odds, options.output
    if path is None and (options.lines or options.ids or log_odds):
        raise InputError("--line, --id and --log-odds are for a table's rows; give DATA too")
    if path is not None and options.scale:
        raise InputError("--pdo is for the scorecard; leave out DATA, or use predict --pdo")
    if output is not None and top:
        raise InputError("-o writes all the columns; leave out --top")
    check_output(output, [model_path, path])
    with computing():
        model = load_model(model_path)
        is_card = fitted_model(model).model.card is not None
        if path is not None:
            _check_sum(model, model_path, log_odds)
            chosen = _chosen_rows(model, path, reading, options.lines or [], options.ids or [])
            if output is None:
                for rows in chosen:
                    _print_rows(rows, _reasons(model, rows.X, top or 5, log_odds))
            else:
                tables = (_contributions_table(model, rows, log_odds) for rows in chosen)
                write_table(tables, output, "contributions")
        elif output is None:
            _describe(model, options, top or (model.n_features_in_ if is_card else 10))
        else:
            write_table([_card_table(options.card(model))], output, "scorecard")
    if output not in (None, "-"):
        say(f"Wrote {output}")


def _check_sum(model: Booster, model_path: str, log_odds: bool) -> None:
    if saved_model.takes_sequences(model):
        raise InputError(f"{model_path}: has no reasons for single sequences; leave out DATA")
    if not fitted_model(model).model.summed:
        raise InputError(
            f"{model_path}: AdaBoost.R2 takes a median, which has no sum of reasons; "
            "fit with --algorithm residual, or leave out DATA for the main columns"
        )
    if log_odds and classes_of(model) is None:
        raise InputError(f"{model_path}: predicts numbers, so it has no --log-odds")


def _describe(model: Booster, points: Points, top: int) -> None:
    try:
        for line in points.card(model).lines(top):
            show(line)
    except InputError:  # it is no sum of stumps
        if points.scale:
            raise
        (show_team if hasattr(model, "team_") else _show_gains)(model, top)


def _show_gains(model: Booster, top: int) -> None:
    shares, n_used = main_features(model), len(model.feature_order_)
    used = f"{n_used:,} of {counted(model.n_features_in_, 'column')}"
    show(f"{counted(model.best_iteration_, 'round')} of trees use {used}. The main ones:")
    rows = ([model.schema_.name(at), f"{shares[at]:.1%}"] for at in [*shares][:top])
    show_table(["column", "share of the gain"], rows)


def _card_table(card: Scorecard) -> pl.DataFrame:
    """Give the scorecard with empty cells for NaN and infinity, which a spreadsheet lacks."""
    table = pl.DataFrame(card.to_dict())
    return table.with_columns(pl.col(pl.Float64).replace([np.nan, np.inf, -np.inf], None))


def _chosen_rows(
    model: Booster, path: str, reading: ReadOptions, lines: list[int], ids: list[str]
) -> Iterator[_Rows]:
    absent = set(lines)
    with open_for_model(model, path, reading, labelled=False, ids=ids) as table:
        for batch, X in table.batches():
            chosen = np.flatnonzero(np.isin(batch.lines, lines) | (not lines))
            absent.difference_update(batch.lines.gather(chosen))
            titles = pl.DataFrame({"": batch.lines} | {n: batch.raw(n) for n in table.ids})
            for start in range(0, len(chosen), _ROWS_AT_ONCE):
                rows = chosen[start : start + _ROWS_AT_ONCE]
                yield _Rows(X[rows], batch.place, titles[rows])
    if absent:
        raise InputError(f"{table.source}: no row of data starts on --line {min(absent)}")


def _print_rows(rows: _Rows, explained: list[list[str]]) -> None:
    for (line, *named), (verdict, *reasons) in zip(rows.titles.rows(), explained, strict=True):
        known = f" ({', '.join(map(cell_text, named))})" if named else ""
        for text in (f"{rows.place} {line}{known}: {verdict}", *reasons, ""):
            show(text)


def _contributions_table(model: Any, rows: _Rows, log_odds: bool) -> pl.DataFrame:
    predicted, chosen = model.predict(rows.X), None
    if (classes := classes_of(model)) is not None:
        predicted = classes[chosen := model.classes_.searchsorted(predicted)]
    parts = _contributions(model, rows.X, chosen, log_odds=log_odds)
    columns = map(model.schema_.name, range(model.n_features_in_))
    names = ["line", *rows.titles.columns[1:], "prediction", *columns, "base", "total"]
    values = [*rows.titles, predicted.tolist(), *parts.T, parts.sum(axis=1)]
    return pl.DataFrame(dict(zip(distinct_names(names), values, strict=True)))


def _contributions(model: Any, X: Any, chosen: np.ndarray | None, **options: bool) -> np.ndarray:
    """Give each row's contributions; with many classes, to the one whose number is `chosen`."""
    if fitted_model(model).model.card and not options["log_odds"]:  # the points as printed
        card, rows = model.scorecard(), encode_rows(model, X)
        parts = np.zeros((len(X), model.n_features_in_ + 1), int)
        parts[:, -1] = card.base
        for curve in card.curves:
            parts[:, curve.position] = curve.points_of(rows)
        return parts
    parts = model.contributions(X, **options)
    return parts if parts.ndim == 2 else parts[np.arange(len(parts)), :, chosen]


def _reasons(model: Any, X: Any, top: int, log_odds: bool) -> list[list[str]]:
    """Give, for each row, its prediction and then lines of points that add up to its score."""
    if (classes := classes_of(model)) is None:
        predicted, chosen = model.predict(X), None
        total = "total, its log" if fitted_model(model).model.link == "exp" else "total"
        verdicts, totals = [f"{value:.7g}" for value in predicted], [total] * len(predicted)
    else:
        chosen, chances = with_chances(model, X)
        predicted, own = classes[chosen], chances[np.arange(len(chances)), chosen]
        pairs = zip(predicted, own, strict=True)
        verdicts = [f"{label}, with probability {chance:.3f}" for label, chance in pairs]
        if len(classes) != 2:
            totals = [f"total for {label}, the highest" for label in predicted]
        elif fitted_model(model).model.card and not log_odds:
            totals = ["total points"] * len(predicted)
        elif log_odds := log_odds or model.threshold_ is not None:  # then 0 divides no classes
            totals = [f"total, the log-odds of {classes[1]}"] * len(predicted)
        else:
            totals = [f"total; above 0 means {classes[1]}"] * len(predicted)
    parts = _contributions(model, X, chosen, log_odds=log_odds, detailed=True)
    for at in (schema := model.schema_).derived:
        if not schema.is_term(at):  # a date's weekday, month and hour count for the date
            parts[:, schema.source(at)] += parts[:, at]
            parts[:, at] = 0
    cells, explained = X.rows() if isinstance(X, pl.DataFrame) else X.tolist(), []
    encoded = encode_rows(model, X) if schema.text_columns else None
    other = "other feature" if schema.text_columns else "other column"

    def describe(row: int, at: int) -> str:
        if encoded is None or not schema.is_term(at):
            return f"{schema.name(at)} = {cell_text(cells[row][at])}"
        return schema.name(at) if encoded[row, at] else describe_absence(schema, at)

    for row, (verdict, total, shares) in enumerate(zip(verdicts, totals, parts, strict=True)):
        size = np.abs(shares[:-1])
        (order,) = (size > _ROUNDING * size.max()).nonzero()
        order = order[(-size[order]).argsort(kind="stable")]
        terms = [(shares[at], describe(row, at)) for at in order[:top].tolist()]
        if len(rest := order[top:]):
            terms.append((shares[rest].sum(), counted(len(rest), other)))
        terms += [(shares[-1], "base"), (shares.sum(), total)]
        explained.append([verdict, *(f"{format_points(p):>12}  {why}" for p, why in terms)])
    return explained
