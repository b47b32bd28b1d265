"""One call of `fit`, from checked input to a calibrated model. No estimator class lives here."""
