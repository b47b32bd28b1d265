"""The weak learners: our trees, any scikit-learn estimator, and a pool of classifiers."""
