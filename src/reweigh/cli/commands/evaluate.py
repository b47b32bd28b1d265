"""`reweigh evaluate`."""

import json
from dataclasses import replace

from reweigh.cli.dataset.saved_model import load_model, takes_sequences
from reweigh.cli.fitting.sequence_folder import score_folder
from reweigh.cli.messages import InputError
from reweigh.cli.options import EvaluateOptions
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results.scores import score_file
from reweigh.cli.results.summary import print_scores, warn_of_weakness
from reweigh.cli.terminal import computing


def run(model_path: str, path: str, options: EvaluateOptions, reading: ReadOptions) -> None:
    """Score a saved model, and print the result."""
    with computing():
        if not takes_sequences(model := options.apply_threshold(load_model(model_path))):
            scores = score_file(model, path, reading, options.target)
        elif options.target is None:
            scores = score_folder(model, path, reading)
        else:
            raise InputError("--target is not for sequences, whose folder names their classes")
    scores = replace(scores, guess=model.notes_.get("baseline"))
    if options.as_json:
        print(json.dumps(scores.as_json()))
    else:
        print_scores({"Test": scores})
    warn_of_weakness(scores)
