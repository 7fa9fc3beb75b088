"""`SNAKEFILE`, under the module name that a study's own Snakefile imports it by."""

from tracemill.study.paths import SNAKEFILE as SNAKEFILE
