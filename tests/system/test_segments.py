"""What a request costs on the network, as the kernel counts it."""

import math
import os
import re
import subprocess
import time

REQUESTS = 200  # their replies come to less than what makes a client send credit


def segments_sent(port):
    """For each end of each connection to the port, by (owner, local address, remote address)."""
    command = ["ss", "-HOtinp", "state", "established", f"( sport = :{port} or dport = :{port} )"]
    counts = {}
    for line in subprocess.check_output(command, text=True).splitlines():
        owner = re.search(r"pid=(\d+)", line)
        sent = re.search(r"data_segs_out:(\d+)", line)
        if owner and sent:
            counts[(int(owner[1]), *line.split()[2:4])] = int(sent[1])
    return counts


def test_small_request_and_its_reply_are_one_segment_each_on_both_hops(service, client):
    assert client.set(max_age=0).query("c:seed").status == "ok"  # the greeting is not counted
    began = time.monotonic()
    before = segments_sent(service.port)
    for _ in range(REQUESTS):
        assert client.query("c:seed").status == "ok"
    after = segments_sent(service.port)

    # An end pings at most once a second, and answers as many pings.
    heartbeats = 2 * math.ceil(time.monotonic() - began)
    sent = {end: count - before[end] for end, count in after.items()}
    owners = [owner for owner, _, _ in sent]
    assert sorted(owners) == sorted([os.getpid(), service.pid, service.pid, service.worker_pid()])
    assert all(REQUESTS <= count <= REQUESTS + heartbeats for count in sent.values()), sent
