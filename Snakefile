"""Runs the study in the working folder: config/config.yaml and config/sessions.tsv."""

from tracemill.pipeline.workflow import open_study

study = open_study(workflow, config)


wildcard_constraints:
    session="[^/]+",


rule all:
    default_target: True
    input:
        study.targets,


include: "workflow/rules/signal.smk"
include: "workflow/rules/components.smk"
include: "workflow/rules/spectral.smk"
include: "workflow/rules/spikes.smk"
include: "workflow/rules/classify.smk"
include: "workflow/rules/report.smk"


onerror:
    study.summarise()
