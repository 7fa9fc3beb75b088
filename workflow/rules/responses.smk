rule encoding:
    input:
        spikes=rules.spikes.output,
        events=rules.events.output,
        signal=study.optional(rules.signal.output),
        components=study.optional(rules.components.output),
        key=study.trigger("encoding"),
    output:
        "results/sessions/{session}/encoding.nc",
    log:
        "results/sessions/{session}/logs/encoding.log",
    group:
        study.group("encoding")
    threads: study.threads("encoding")
    resources:
        **study.resources("encoding"),
    run:
        study.run("encoding", wildcards, threads)
