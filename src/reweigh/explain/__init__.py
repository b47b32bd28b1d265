"""What a fitted model has learned: importances, scorecards, margins and Shapley values."""
