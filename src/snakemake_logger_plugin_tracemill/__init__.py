"""`snakemake --logger tracemill`: progress by session and step, in place of the job listing."""

from snakemake_logger_plugin_tracemill.handler import LogHandler as LogHandler
