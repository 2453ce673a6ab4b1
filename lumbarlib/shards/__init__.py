"""Resumable jobs, run in shards over GPUs, CPU workers or a SLURM array."""
