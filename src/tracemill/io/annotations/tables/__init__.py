"""Tables of labels, groups and folds, understood by their headers and their contents."""
