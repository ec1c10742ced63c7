#!/bin/bash
# One sclapa command as a SLURM job. What follows the script's name goes to sclapa:
#
#   sbatch config/sclapa.sbatch run --samples samples.tsv --gtf genes.gtf -o results
#
# Submit it with sclapa on the PATH. Options before the script's name override those below:
# aligning to a mammalian genome needs --mem=48G. If the job runs out of time, submit the same
# line again and `run` resumes.
#
#SBATCH --job-name=sclapa
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --output=sclapa-%j.log
#SBATCH --requeue
#SBATCH --open-mode=append

# sclapa takes its thread count from the job. With exec it gets SLURM's signals itself, and so
# stops its aligner and its workers' jobs when this one is cancelled.
exec sclapa "$@"
