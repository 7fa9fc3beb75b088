"""Features, folds, classifiers and their scores."""
