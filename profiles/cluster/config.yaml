# Any scheduler with a command that submits a script and prints its id. As written: PBS.
# Copy this folder to profiles/cluster in your study and edit the two commands.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  qsub -V -l select=1:ncpus={threads}:mem={resources.mem_mb}mb
  -l walltime=$(({resources.runtime} * 60)) -j oe -o .snakemake/
cluster-generic-cancel-cmd: qdel
jobs: 100
# The most cores that one submission asks for.
cores: 8
# Memory and run time double at each attempt.
retries: 2
latency-wait: 60
