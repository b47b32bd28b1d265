"""The example notebook is stored without outputs, runs, and shows what its words say."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[1] / "examples" / "boosting.ipynb"
CLAIMS = """
frame = steps.to_frame()
wrong = frame[frame["vote"] != frame["true"]]
assert np.allclose(wrong.groupby("round")["weight_after"].sum(), 0.5)
assert wrong.query("round == 1")["row"].tolist() == [4]
assert by_rate["rate 0.1"].lt(5).idxmax() >= 10 * by_rate["rate 1"].lt(5).idxmax()
last = by_rule.ffill().iloc[-1]
assert last[["gentle", "logit"]].min() > last["samme"] > last[["mada", "robust"]].max()
assert by_rule.min().max() < 7
assert models["robust"].stop_reason_ == "goal_reached"
assert flipped[first].mean() > 0.9
"""


def test_it_is_stored_without_outputs():
    notebook = nbformat.read(NOTEBOOK, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_it_runs_without_a_warning_and_its_claims_hold(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS))
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    shown = [output.get("data", {}) for output in outputs]
    assert sum("image/png" in each for each in shown) == 7
    assert "<td>0.5000 (1/2)</td>" in shown[0]["text/html"]
