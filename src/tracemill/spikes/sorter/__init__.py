"""The default spike sorter: templates are learnt on a sample, then matched to the whole."""
