"""Stands in for sbatch, squeue and scancel, by the name in its first argument.

Jobs are real processes. FAKE_SLURM names a folder that holds each job's process id and script.
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

STATE = Path(os.environ["FAKE_SLURM"])


def sbatch(script):
    text = Path(script).read_text()
    options = dict(re.findall(r"^#SBATCH --([\w-]+)=['\"]?(.*?)['\"]?$", text, re.MULTILINE))
    if "gpus-per-node" in options:
        sys.exit("sbatch: error: Invalid generic resource (gres) specification")
    job = str(len(list(STATE.glob("*.sh"))) + 1)
    (STATE / f"{job}.sh").write_text(text)
    array = re.match(r"0-(\d+)", options.get("array", ""))
    for index in map(str, range(int(array[1]) + 1)) if array else [None]:
        name = job if index is None else f"{job}_{index}"
        variables = {"SLURM_JOB_ID": job, "SLURM_PROCID": "0", "SLURM_NTASKS": "1"}
        if index is not None:
            variables |= {"SLURM_ARRAY_JOB_ID": job, "SLURM_ARRAY_TASK_ID": index}
        with open(re.sub(r"%j|%A_%a", name, options["output"]), "a") as log:
            process = subprocess.Popen(
                ["bash", STATE / f"{job}.sh"],
                env=os.environ | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (STATE / f"{name}.pid").write_text(str(process.pid))
    print("Submitted batch job", job)


def squeue(*_):
    for file in [] if "SQUEUE_PARTITION" in os.environ else STATE.glob("*.pid"):
        if Path("/proc", file.read_text(), "cwd").exists():
            print(file.stem)


def scancel(*names):
    for name in names:
        os.killpg(int((STATE / f"{name}.pid").read_text()), signal.SIGTERM)


if __name__ == "__main__":
    {"sbatch": sbatch, "squeue": squeue, "scancel": scancel}[sys.argv[1]](*sys.argv[2:])
