"""Draw boosting.png, the README's picture. Usage: python docs/images/boosting.py"""

import io
from pathlib import Path

from matplotlib import pyplot
from PIL import Image
from sklearn.datasets import make_moons

from reweigh import AdaBoostClassifier, plot

X, y = make_moons(160, noise=0.17, random_state=4)
model = AdaBoostClassifier(n_estimators=30).fit(X, y)
figure, panels = pyplot.subplots(1, 4, figsize=(10, 2.7), layout="constrained")
for ax in plot.boundary_by_round(model, X, y, rounds=[1, 3, 30], ax=panels[:3]):
    ax.set_axis_off()
ax.get_legend().remove()
ax = plot.error_curve(model, *make_moons(5000, noise=0.17, random_state=0), ax=panels[3])
ax.set(xlabel="", ylabel="")
figure.supxlabel(
    "A dot's area is its row's weight, which rises each time that a stump gets the row wrong.",
    size="small",
    color="0.35",
)
ax.set_title("Error by round", fontsize="medium")
ax.spines[["top", "right"]].set_visible(False)

drawn = io.BytesIO()
figure.savefig(drawn, dpi=160)
Image.open(drawn).convert("RGB").quantize(255).save(
    Path(__file__).with_suffix(".png"), optimize=True
)
