"""Submitting, listing and cancelling Slurm jobs.

States come from squeue, since many clusters do not keep the accounting records that sacct reads.
"""

import math
import os
import re
import shlex
import subprocess
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError, JobPaths

from harness.errors import InputError
from harness.execution.options import RunOptions
from harness.execution.processes.local import python_path
from harness.execution.slurm.node import NodeJob

JOB_NAME = "mvi-zoo"
TIMEOUT_S = 60
"""The longest wait for the answer of a Slurm command, and for cancelled jobs to leave the queue."""
CHECK_CANCELLED_EVERY_S = 0.5
SQUEUE_COLUMNS = ("%i", "%T", "%P", "%r")
"""The job's id, state, partitions and reason. The reason is last, since it may hold spaces."""

ENDED_BY_ITSELF = ("COMPLETED", "FAILED")
CAUSES_BY_STATE = {
    "BOOT_FAIL": "its Slurm node did not start",
    "CANCELLED": "its Slurm job was cancelled",
    "DEADLINE": "its Slurm job missed its deadline",
    "NODE_FAIL": "its Slurm node failed",
    "OUT_OF_MEMORY": "its Slurm job ran out of memory; raise it with --memory",
    "PREEMPTED": "its Slurm job was preempted",
    "TIMEOUT": "its Slurm job reached its time limit; raise it with --time-limit",
}
"""The message for each state in which Slurm, and not the job itself, has ended a job."""
PERMANENT_LIMIT = re.compile(
    r"Partition(Config|\w+Limit)|MaxMemPerLimit|BadConstraints|Invalid(Account|QOS)|\w+NotAllowed|QOSMin\w+"
    r"|(QOS|Assoc)(Max\w+Per(Job|Node)|Grp\w+(?<!Run)Minutes|GrpWall)(Limit)?"
)
"""The "job reason codes" of a job that Slurm accepts by default, and then never starts."""
SHARED_LIMIT = re.compile(r"(QOS|Assoc|Max)\w+")
"""The reason codes of a limit that stops applying when other jobs end, unless this job alone exceeds it."""
ASKS_FOR_TOO_MUCH = (
    "it asks for more than the Slurm partition, account or QOS allows ({}); "
    "check --time-limit, --memory, --cpus and --gpus, and whether the partition's nodes are up"
)


class SubmissionRefused(Exception):
    """sbatch did not accept the jobs. The message is its reason."""


@dataclass(frozen=True)
class SlurmState:
    """What squeue says of one job."""

    name: str
    """Such as PENDING or RUNNING."""
    partitions: str
    """The partitions that the job was submitted to, with commas between them."""
    reason: str
    """Slurm's code for why the job is waiting."""

    @property
    def is_alive(self) -> bool:
        return self.name not in ENDED_BY_ITSELF and self.name not in CAUSES_BY_STATE

    @property
    def cause_of_failure(self) -> str | None:
        """Why Slurm has ended the job, or will never start it."""
        # With several partitions, the reason may hold for only one of them.
        has_one_partition = "," not in self.partitions
        if self.name == "PENDING" and has_one_partition and PERMANENT_LIMIT.fullmatch(self.reason):
            return ASKS_FOR_TOO_MUCH.format(self.reason)
        return CAUSES_BY_STATE.get(self.name)

    @property
    def limit(self) -> str | None:
        """The limit that holds the job back. None where it runs, or only waits for its turn."""
        names_a_limit = PERMANENT_LIMIT.fullmatch(self.reason) or SHARED_LIMIT.fullmatch(self.reason)
        return self.reason if self.name == "PENDING" and names_a_limit else None


def submit(jobs: Sequence[NodeJob], options: RunOptions, code: Path, array_folder: Path) -> list[str]:
    """Submits jobs with equal needs as one array, and returns their ids."""
    first_job = jobs[0]
    executor = submitit.SlurmExecutor(array_folder)
    executor.update_parameters(
        job_name=JOB_NAME,
        partition=options.partition_for(gpu=first_job.uses_gpu),
        time=math.ceil(first_job.time_limit_s / 60),
        cpus_per_task=first_job.threads,
        mem=f"{math.ceil(options.memory * 1024)}M" if options.memory else None,
        gres=f"gpu:{options.gpus}" if first_job.uses_gpu else None,
        array_parallelism=options.jobs or len(jobs),
        signal_delay_s=0,  # submitit's early warning would end the job before its time.
        wckey=None,
        use_srun=False,
        stderr_to_stdout=True,
        setup=[f"export PYTHONPATH={shlex.quote(python_path(code))}"],
        # Python puts the working folder on its path, and the user's may hold a `zoo` or `harness`.
        additional_parameters={"chdir": array_folder},
    )
    try:
        return [job.job_id for job in executor.submit_array(jobs)]
    except (FailedJobError, FailedSubmissionError) as error:
        lines = [line.removeprefix("sbatch: error: ") for line in str(error).splitlines() if line]
        distinct_lines = dict.fromkeys(lines)
        raise SubmissionRefused("; ".join(distinct_lines)) from None


def output_file(array_folder: Path, job_id: str) -> Path:
    """The file with what Slurm and submitit printed for a job."""
    return JobPaths(array_folder, job_id).stdout


def states() -> dict[str, SlurmState]:
    """The state of each of our jobs, by its id. Slurm forgets a job some minutes after its end."""
    columns = " ".join(SQUEUE_COLUMNS)
    listing = _run_slurm_command(
        "squeue", "--noheader", "--array", "--all", "--states=all", f"--name={JOB_NAME}", f"--format={columns}"
    )
    states_by_id = {}
    for line in listing.splitlines():
        cells = line.split(maxsplit=len(SQUEUE_COLUMNS) - 1)
        if len(cells) == len(SQUEUE_COLUMNS):
            job_id, state_name, partitions, reason = cells
            states_by_id[job_id] = SlurmState(state_name, partitions, reason)
    return states_by_id


def user_has_running_jobs() -> bool:
    """Whether any job of this user is running, ours or not."""
    user = f"--user={os.getuid()}"
    listing = _run_slurm_command("squeue", "--noheader", "--all", user, "--states=running,completing")
    return bool(listing.strip())


def cancel(job_ids: Collection[str]) -> None:
    """Cancels jobs, and waits until they have left the queue."""
    if not job_ids:
        return
    _run_slurm_command("scancel", "--quiet", *job_ids)
    deadline = time.monotonic() + TIMEOUT_S
    while time.monotonic() < deadline and _is_any_alive(job_ids):
        time.sleep(CHECK_CANCELLED_EVERY_S)


def _is_any_alive(job_ids: Collection[str]) -> bool:
    return any(state.is_alive for job_id, state in states().items() if job_id in job_ids)


def _run_slurm_command(program: str, *arguments: str) -> str:
    """Returns what the program prints. Raises InputError where Slurm does not answer."""
    # A user's SQUEUE_PARTITION and the like would hide jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        process = subprocess.run(
            [program, *arguments],
            capture_output=True,
            text=True,
            check=False,
            timeout=TIMEOUT_S,
            env=environment,
            process_group=0,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"Slurm does not answer {program}") from None
    if process.returncode:
        raise InputError(f"Slurm does not answer {program}: {' '.join(process.stderr.split())}")
    return process.stdout
