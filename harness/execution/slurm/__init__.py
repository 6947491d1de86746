"""Jobs on a Slurm cluster. Each lays out, runs and stores its own tasks, so it needs no living coordinator."""
