"""`reweigh export`."""

import sys

from reweigh.cli.dataset.saved_model import load_model, notes_of
from reweigh.cli.messages import InputError, printable, quoted, say
from reweigh.cli.options import ExportOptions
from reweigh.cli.results.writing import check_output, open_output
from reweigh.export import to_c, to_onnx, to_sql
from reweigh.export.prepared import PreparedModel

_FOR_ANY_FORMAT = ["output", "threshold", "costs"]
_TARGET_OF = {"name": "c", "all_columns": "onnx", "float32": "onnx"}  # the others are for SQL


def run(model_path: str, to: str, options: ExportOptions) -> None:
    """Write a model for another runtime."""
    output, values = options.output, vars(options).items()
    given = {name: value for name, value in values if value is not None and value is not False}
    settings = {name: value for name, value in given.items() if name not in _FOR_ANY_FORMAT}
    for option in settings:
        if (target := _TARGET_OF.get(option, "sql")) != to:
            raise InputError(f"--{option.replace('_', '-')} goes only with --to {target}")
    check_output(output, [model_path])
    model = options.apply_threshold(load_model(model_path))
    if (adverse := options.adverse_class(model)) is not None:
        settings["adverse"] = adverse
    try:
        if to == "onnx":
            content = to_onnx(model, **settings).SerializeToString()
        else:
            content = (to_c if to == "c" else to_sql)(model, **settings).encode()
    except (ValueError, ImportError) as error:
        raise InputError(str(error).replace("max_depth=1", "--depth 1")) from None
    if output == "-" and sys.stdout.isatty() and not _can_be_shown(content):
        raise InputError("this export is not plain text that a terminal can show; give -o a file")
    with open_output(output) as stream:
        stream.write(content)
    for note in PreparedModel.of(model).notes():
        say(f"Note: {note}")
    if exposure := notes_of(model).exposure:
        say(f"Note: the prediction is a rate; multiply it by {quoted(exposure)} for the amount.")
    if output != "-":
        say(f"Wrote {output}")


def _can_be_shown(content: bytes) -> bool:
    """Tell plain text from ONNX, which is binary, and from names with a terminal's escape codes."""
    return all(printable(line) == line for line in content.decode(errors="replace").split("\n"))
