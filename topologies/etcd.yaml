# Three members of etcd, whose leader is cut off or crashes while a client on h4 keeps writing.
# It needs the programs of: sudo apt install etcd-server etcd-client
# Try: testbed compare etcd --out results
topology: single,4
defaults:
  link: {rate: 100Mbit, delay: 1ms}
services:
  etcd:
    hosts: h1..h3
    run: >-
      exec etcd --name $TESTBED_HOST --data-dir "$TESTBED_DISK/etcd"
      --initial-cluster h1=http://h1:2380,h2=http://h2:2380,h3=http://h3:2380
      --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://$TESTBED_HOST:2380
      --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://$TESTBED_HOST:2379
      --pre-vote
    ready: {log: ready to serve client requests}
workload:
  command: {hosts: h4, setup: load setup, run: load run, timeout: 1min}
files:
  bin/load: |
    #!/usr/bin/env python3
    """Writes to etcd for eight seconds, and turns to the next member whenever one is silent."""

    import itertools
    import json
    import os
    import sys
    import time
    from urllib.request import ProxyHandler, build_opener

    SECONDS = 8
    MEMBERS = ["h1", "h2", "h3"]
    opener = build_opener(ProxyHandler({}))


    def ask(member, path, body, timeout=5):
        url = f"http://{member}:2379/v3/{path}"
        return json.load(opener.open(url, json.dumps(body).encode(), timeout))


    def status(member):
        return ask(member, "maintenance/status", {})


    if sys.argv[1] == "setup":
        # The events can then name the leader.
        first = status("h1")["header"]["member_id"]
        for member in MEMBERS[1:]:
            if status(member)["leader"] == status(member)["header"]["member_id"]:
                ask(member, "maintenance/transfer-leadership", {"targetID": first})
        sys.exit()

    first_term = int(status("h2")["raftTerm"])
    members = itertools.cycle(MEMBERS)
    member = next(members)
    start = time.monotonic()
    written = [0.0]
    while time.monotonic() < start + SECONDS:
        try:
            ask(member, "kv/put", {"key": "a2V5", "value": "dmFsdWU="}, timeout=0.2)
            written.append(time.monotonic() - start)
        except OSError:
            member = next(members)

    with open(os.environ["TESTBED_OUT"] + "/writes.txt", "w") as file:
        file.writelines(f"{seconds:.3f}\n" for seconds in written[1:])
    metrics = {
        "longest_gap": max(later - at for at, later in zip(written, [*written[1:], SECONDS])),
        "final_rate": sum(seconds > SECONDS - 1 for seconds in written),
        "elections": int(status("h2")["raftTerm"]) - first_term,
    }
    with open(os.environ["TESTBED_METRICS"], "w") as file:
        json.dump(metrics, file)
metrics:
  longest_gap: {unit: s, better: lower}
  final_rate: {unit: writes/s, better: higher}
  elections: {better: lower}
measure: longest_gap
scenarios:
  healthy: {}
  partition:
    events:
      - {at: 2s, partition: [[h1], [h2, h3]]}
      - {at: 6s, partition: none}
  crash:
    events:
      - {at: 2s, host: h1, state: down}
      - {at: 6s, host: h1, state: up}
by: scenario
expect:
  - {metric: longest_gap, below: 0.3, at: {scenario: healthy}}
  - {metric: longest_gap, below: 4}
