"""Exact decision trees at the speed of histograms, on Numba kernels.

`grower.Grower` trains, and `predict.predictor.Predictor` predicts. To follow a tree from start to
finish, read `data.binning`, `workspace`, `tree.growth` and `split.splitter`.
"""
