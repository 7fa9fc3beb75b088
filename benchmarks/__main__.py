"""`python -m benchmarks [TOPIC ...]` prints one table of ratios beside the peers."""

import importlib
import sys

from benchmarks.harness import print_table

TOPICS = (
    *("filters", "spectral", "components", "encoding", "sorting", "classic"),
    *("classification", "reports", "whole_runs", "scaling", "planning"),
)

if __name__ == "__main__":
    modules = (importlib.import_module(f"benchmarks.{topic}") for topic in sys.argv[1:] or TOPICS)
    print_table(result for module in modules for result in module.measure())
