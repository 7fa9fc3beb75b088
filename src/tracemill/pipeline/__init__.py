"""What runs: steps, jobs, and the plan that Snakemake follows."""
