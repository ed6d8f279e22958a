"""Coflow traces. As a program, this prints the trace of the bundled lab `coflows`."""

import random
from pathlib import Path

# Most coflows of a real cluster are narrow and small, and the few wide ones have most bytes.
WIDE_SHARE = 0.2
NARROW_MEGABYTES = (0.05, 1.5)
WIDE_MEGABYTES = (8.0, 40.0)

EXCERPT_IDS = range(121, 234)
EXCERPT_HOSTS = 16
EXCERPT_MOST_MEGABYTES = 10_000


def generate(racks: int, coflows: int, seconds: float, seed: int) -> list[str]:
    """The lines of a trace whose coflows arrive at random within so many seconds."""
    rng = random.Random(seed)
    arrivals = sorted(rng.uniform(0, seconds * 1000) for _ in range(coflows))
    lines = [f"{racks} {coflows}"]
    for number, milliseconds in enumerate(arrivals, start=1):
        if rng.random() < WIDE_SHARE:
            widths = range(racks // 2, racks + 1)
            least, most = WIDE_MEGABYTES
        else:
            widths = range(1, 4)
            least, most = NARROW_MEGABYTES
        megabytes = least * (most / least) ** rng.random()
        mappers = sorted(rng.sample(range(racks), rng.choice(widths)))
        reducers = sorted(rng.sample(range(racks), rng.choice(widths)))
        parts = [f"{rack}:{megabytes / len(reducers):.2f}" for rack in reducers]
        fields = [number, round(milliseconds), len(mappers), *mappers, len(reducers), *parts]
        lines.append(" ".join(map(str, fields)))
    return lines


def belongs_to_excerpt(line: str) -> bool:
    fields = line.split()
    mapper_count = int(fields[2])
    racks = fields[3 : 3 + mapper_count]
    megabytes = 0.0
    for reducer in fields[4 + mapper_count :]:
        rack, size = reducer.split(":")
        racks.append(rack)
        megabytes += float(size)
    hosts = {int(rack) % EXCERPT_HOSTS for rack in racks}
    return int(fields[0]) in EXCERPT_IDS and len(hosts) > 1 and megabytes <= EXCERPT_MOST_MEGABYTES


def excerpt_of(trace: Path) -> list[str]:
    """The stretch of the public trace FB2010-1Hr-150-0.txt that the benchmarks replay."""
    header, *rows = trace.read_text().strip().splitlines()
    kept = [row for row in rows if belongs_to_excerpt(row)]
    racks = header.split()[0]
    return [f"{racks} {len(kept)}", *kept]


if __name__ == "__main__":
    for row in generate(racks=8, coflows=50, seconds=6, seed=1):
        print(f'      - "{row}"')
