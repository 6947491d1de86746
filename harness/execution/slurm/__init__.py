"""Jobs on a Slurm cluster. Each runs and stores its own tasks, so it goes on if the coordinator ends."""
