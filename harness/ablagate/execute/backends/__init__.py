"""The places where trials run: this machine, Ray and Slurm."""
