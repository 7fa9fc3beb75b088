rule report:
    input:
        study.inputs("report"),
    output:
        "results/sessions/{session}/report.html",
        "results/sessions/{session}/metrics.json",
        report(
            directory("results/sessions/{session}/figures"),
            patterns=["{figure}.png"],
            category="{session}",
            labels={"figure": "{figure}"},
        ),
    log:
        "results/sessions/{session}/logs/report.log",
    group:
        study.group("report")
    threads: study.threads("report")
    resources:
        mem_mb=study.memory_mb("report"),
        runtime=study.minutes("report"),
    run:
        study.run("report", wildcards, threads)


rule index:
    input:
        study.inputs("index"),
    output:
        "results/index.html",
        "results/metrics.tsv",
        "results/study/metrics.json",
    log:
        "results/study/logs/index.log",
    localrule: True
    run:
        study.run("index", wildcards, threads)
