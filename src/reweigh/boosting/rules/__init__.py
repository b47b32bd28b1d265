"""One small update rule for each algorithm."""

from pkgutil import resolve_name

from reweigh.boosting.rule import Problem, Rule
from reweigh.boosting.rules.one_against_rest import OneAgainstRest, binary_problems
from reweigh.model.algorithms import Algorithm


def make_rule(traits: Algorithm, problem: Problem) -> Rule:
    """Bind an algorithm's rule to a problem."""
    rule = resolve_name(f"{__name__}.{traits.rule}")
    if traits.many_classes == "against_rest" and problem.n_classes > 2:
        binary = binary_problems(problem)
        return OneAgainstRest({k: rule(binary[k]) for k in problem.present})
    return rule(problem)
