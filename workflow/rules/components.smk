rule components:
    input:
        study.inputs("components"),
    output:
        "results/sessions/{session}/components.nc",
    log:
        "results/sessions/{session}/logs/components.log",
    group:
        study.group("components")
    threads: study.threads("components")
    resources:
        mem_mb=study.memory_mb("components"),
        runtime=study.minutes("components"),
    run:
        study.run("components", wildcards, threads)
