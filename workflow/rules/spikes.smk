rule spikes:
    input:
        study.inputs("spikes"),
    output:
        "results/sessions/{session}/spikes.nc",
    log:
        "results/sessions/{session}/logs/spikes.log",
    priority: 1
    group:
        study.group("spikes")
    threads: study.threads("spikes")
    resources:
        mem_mb=study.memory_mb("spikes"),
        runtime=study.minutes("spikes"),
    run:
        study.run("spikes", wildcards, threads)


rule encoding:
    input:
        study.inputs("encoding"),
    output:
        "results/sessions/{session}/encoding.nc",
    log:
        "results/sessions/{session}/logs/encoding.log",
    group:
        study.group("encoding")
    threads: study.threads("encoding")
    resources:
        mem_mb=study.memory_mb("encoding"),
        runtime=study.minutes("encoding"),
    run:
        study.run("encoding", wildcards, threads)
