"""`reweigh evaluate`."""

from reweigh.cli.dataset.saved_model import load_model, takes_sequences
from reweigh.cli.messages import InputError
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results.evaluating import score_file
from reweigh.cli.results.scores import print_json, print_scores
from reweigh.cli.terminal import explain_compiling, stop_at_once


def run(
    model_path: str, path: str, reading: ReadOptions, *, target: str | None, as_json: bool
) -> None:
    """Score a saved model, and print the result."""
    with stop_at_once(), explain_compiling():
        if takes_sequences(model := load_model(model_path)):
            from reweigh.cli.fitting.sequence_folder import evaluate

            if target is not None:
                raise InputError("--target is not for sequences, whose folder names their classes")
            return evaluate(model, path, reading, as_json)
        scores = score_file(model, path, reading, target)
    if as_json:
        print_json(scores.as_json())
    else:
        print_scores({"Test": scores})
