"""A routing policy for testbed. It reads events and answers transfers, in lines of JSON.

Anything else that you want to print goes to stderr, which `--logs DIR` keeps.
"""

import json
import sys

# For each link from one switch to the next, its bits a second.
rates: dict[tuple[str, str], int] = {}
# For each transfer that is under way, its path.
running: dict[int, list[str]] = {}


def choose(paths: list[list[str]], size: int) -> list[str]:
    """Picks one of `paths`, each a list of switches, for a transfer of at least `size` bytes."""
    return paths[0]


# To be offered connections that no agent announces too, such as those of a `traffic` workload,
# take the `#` off the next line. Their size is not known, and is given as 0.
# print(json.dumps({"offer": "connections"}), flush=True)

for line in sys.stdin:
    event = json.loads(line)
    if event["event"] == "network":
        rates = {(link["from"], link["to"]): link["bits_per_second"] for link in event["links"]}
    elif event["event"] == "transfer":
        running[event["id"]] = choose(event["paths"], event["bytes"] or 0)
        print(json.dumps({"path": running[event["id"]], "reason": "my choice"}), flush=True)
    elif event["event"] == "done":
        del running[event["id"]]
