rule spectra:
    input:
        study.inputs("spectra"),
    output:
        "results/sessions/{session}/spectra.nc",
    log:
        "results/sessions/{session}/logs/spectra.log",
    group:
        study.group("spectra")
    threads: study.threads("spectra")
    resources:
        mem_mb=study.memory_mb("spectra"),
        runtime=study.minutes("spectra"),
    run:
        study.run("spectra", wildcards, threads)


rule scalogram:
    input:
        study.inputs("scalogram"),
    output:
        "results/sessions/{session}/scalogram.nc",
    log:
        "results/sessions/{session}/logs/scalogram.log",
    group:
        study.group("scalogram")
    threads: study.threads("scalogram")
    resources:
        mem_mb=study.memory_mb("scalogram"),
        runtime=study.minutes("scalogram"),
    run:
        study.run("scalogram", wildcards, threads)


rule entropy:
    input:
        study.inputs("entropy"),
    output:
        "results/sessions/{session}/entropy.nc",
    log:
        "results/sessions/{session}/logs/entropy.log",
    group:
        study.group("entropy")
    threads: study.threads("entropy")
    resources:
        mem_mb=study.memory_mb("entropy"),
        runtime=study.minutes("entropy"),
    run:
        study.run("entropy", wildcards, threads)
