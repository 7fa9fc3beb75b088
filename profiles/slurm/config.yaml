executor: slurm
jobs: 100
# The most cores that one submission asks for.
cores: 8
# Memory and run time double at each attempt.
retries: 2
latency-wait: 60
