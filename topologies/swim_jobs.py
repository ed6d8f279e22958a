"""Replays eight jobs of a real cluster as sorts, for the labs hadoop-jobs and spark-jobs.

    python3 -m swim_jobs list           prints each job's number and bytes
    python3 -m swim_jobs run COMMAND    runs COMMAND NUMBER BYTES at each job's arrival

Each host submits its share of the jobs, and reports their times in $TESTBED_METRICS.
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

# The first eight jobs that shuffle between 500 MB and 50 GB, in the SWIM project's sample of
# Facebook's cluster in 2010 (Chen et al., MASCOTS 2011; BSD-3-Clause).
# A row has the job's second of arrival, and the bytes of its shuffle.
TRACE = [
    (2, 12_295_202_125),
    (106, 846_887_385),
    (116, 717_502_697),
    (151, 10_548_822_795),
    (174, 32_325_490_309),
    (203, 38_936_897_288),
    (234, 12_670_333_142),
    (238, 25_981_586_510),
]
TIME_SCALE = 0.1
SIZE_SCALE = 0.003


class Job(NamedTuple):
    number: int
    arrival_seconds: float
    size: int


def all_jobs() -> list[Job]:
    first_arrival = TRACE[0][0]
    jobs = []
    for number, (arrival, size) in enumerate(TRACE, start=1):
        jobs.append(Job(number, (arrival - first_arrival) * TIME_SCALE, round(size * SIZE_SCALE)))
    return jobs


def own_jobs() -> list[Job]:
    """The jobs are dealt out to the hosts in turn."""
    lines = Path(os.environ["TESTBED_HOSTS"]).read_text().splitlines()
    hosts = [line.split()[0] for line in lines]
    position = hosts.index(os.environ["TESTBED_HOST"])
    return all_jobs()[position :: len(hosts)]


def replay(command: list[str]) -> None:
    start = time.monotonic()

    def run(job: Job) -> dict[str, float]:
        time.sleep(max(0, start + job.arrival_seconds - time.monotonic()))
        subprocess.run([*command, str(job.number), str(job.size)], check=True)
        return {"arrival_seconds": job.arrival_seconds, "end_seconds": time.monotonic() - start}

    with ThreadPoolExecutor(len(TRACE)) as threads:
        times = list(threads.map(run, own_jobs()))
    Path(os.environ["TESTBED_METRICS"]).write_text(json.dumps({"jobs": times}))


if __name__ == "__main__":
    if sys.argv[1:] == ["list"]:
        for job in all_jobs():
            print(job.number, job.size)
    elif sys.argv[1:2] == ["run"] and sys.argv[2:]:
        replay(sys.argv[2:])
    else:
        sys.exit(__doc__)
