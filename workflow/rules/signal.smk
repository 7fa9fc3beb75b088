rule signal:
    input:
        study.inputs("signal"),
    output:
        "results/sessions/{session}/signal.nc",
    log:
        "results/sessions/{session}/logs/signal.log",
    priority: 1
    group:
        study.group("signal")
    threads: study.threads("signal")
    resources:
        mem_mb=study.memory_mb("signal"),
        runtime=study.minutes("signal"),
    run:
        study.run("signal", wildcards, threads)


rule events:
    input:
        study.inputs("events"),
    output:
        "results/sessions/{session}/events.nc",
    log:
        "results/sessions/{session}/logs/events.log",
    group:
        study.group("events")
    threads: study.threads("events")
    resources:
        mem_mb=study.memory_mb("events"),
        runtime=study.minutes("events"),
    run:
        study.run("events", wildcards, threads)


rule unreadable:
    """Stands for a session whose files cannot be opened, and leaves its results alone."""
    output:
        "results/sessions/{session}/readable",
    log:
        "results/sessions/{session}/logs/unreadable.log",
    localrule: True
    retries: 0
    run:
        study.refuse(wildcards)
