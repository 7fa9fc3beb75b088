rule features:
    input:
        study.inputs("features"),
    output:
        "results/sessions/{session}/features.nc",
    log:
        "results/sessions/{session}/logs/features.log",
    group:
        study.group("features")
    threads: study.threads("features")
    resources:
        mem_mb=study.memory_mb("features"),
        runtime=study.minutes("features"),
    run:
        study.run("features", wildcards, threads)


rule classify:
    input:
        study.inputs("classify"),
    output:
        "results/sessions/{session}/classify.nc",
    log:
        "results/sessions/{session}/logs/classify.log",
    group:
        study.group("classify")
    threads: study.threads("classify")
    resources:
        mem_mb=study.memory_mb("classify"),
        runtime=study.minutes("classify"),
    run:
        study.run("classify", wildcards, threads)


rule pooled:
    input:
        study.inputs("pooled"),
    output:
        "results/study/classify.nc",
    log:
        "results/study/logs/pooled.log",
    threads: study.threads("pooled")
    resources:
        mem_mb=study.memory_mb("pooled"),
        runtime=study.minutes("pooled"),
    run:
        study.run("pooled", wildcards, threads)
