"""Category columns of many levels.

A tree that picks a subset of many levels, on the rows that it is then scored on, fits noise. So
levels with too few rows to stand alone are put into a few groups by their mean target, and a
training row's group comes from other rows than itself. The trees see only groups. The model lists
their levels, so it needs to know nothing of this.
"""
