"""The members that a fit chose from a pool, as users read them."""

from typing import Any, NamedTuple

from reweigh.learners.pool.trees import side_votes, silences
from reweigh.model.forest import Forest
from reweigh.model.model import Model


class TeamMember(NamedTuple):
    """One round's choice.

    Attributes
    ----------
    column : int
        Its position in the pool.
    name : str
    alpha, error : float
        The error is weighted, over the rows on which it speaks, and after any flip.
    flipped : bool
        With two classes: whether its votes are reversed, or its high scores mean the first class.
    abstains : float
        The share of the training rows on which it is silent, by sample and class weight.
    threshold : float or None
        None for a column of votes.
    below, above : class label or None
        What a score up to the threshold votes for, and what a higher one does.
    """

    column: int
    name: str
    alpha: float
    error: float
    flipped: bool
    abstains: float
    threshold: float | None = None
    below: Any = None
    above: Any = None

    def __str__(self) -> str:
        if self.threshold is None:
            return f"{self.name}, flipped" if self.flipped else self.name
        if self.below == self.above:
            return f"{self.name}, always {self.below}"
        return f"{self.name} > {self.threshold:.7g}: {self.above}, else {self.below}"


def read_team(forest: Forest, model: Model, classes: list[Any]) -> list[TeamMember]:
    """Describe each round's tree as the member that it stands for."""
    team, silent = [], silences(forest).tolist()
    for t, (below, above) in enumerate(side_votes(forest, len(classes)).tolist()):
        root = forest.root[t]
        column, flipped = int(forest.column[root]), len(classes) == 2 and below > above
        name = model.schema.name(column)
        facts = column, name, model.alphas[t], model.errors[t], flipped, silent[t]
        threshold = float(forest.threshold[root]) + model.schema.column(column).offset
        sides = threshold, classes[below], classes[above]
        team.append(TeamMember(*facts) if forest.n_levels[root] else TeamMember(*facts, *sides))
    return team
