"""`server_failover` in the monitor's burp.conf: a worker answers from the main server alone."""

import shutil

import pytest
from lab.burp import Lab, Monitor
from lab.host import wait_for


@pytest.fixture(scope="module")
def servers():
    """The main one and its standby, on two addresses, since burp has one status_port for both."""
    with Lab() as main, Lab(host="127.0.0.2") as standby:
        main.add_client("on-main")
        standby.add_client("on-standby")
        standby.stop()
        shutil.copytree(main.pki, standby.pki, dirs_exist_ok=True)
        conf = standby.server_conf.read_text()
        standby.server_conf.write_text(
            conf.replace(f":{standby.status_port}", f":{main.status_port}")
        )
        standby.start()
        yield main, standby


def names(reply):
    return {client["name"] for client in reply.json()["clients"]} - {"monitor"}


def test_worker_reports_the_main_server_down_and_then_returns_to_it(stack, servers, tmp_path):
    main, standby = servers
    failover = f"server_failover = {standby.host}:{standby.port}\n"
    plain, included, late = (tmp_path / name for name in ("plain", "included", "late"))
    plain.write_text(f". {main.monitor_conf}\n{failover}")
    included.write_text(f". {plain}\nstdout = 0\n")
    late.write_text(f". {main.monitor_conf}\n")
    brokers = [
        stack.broker(pool=1, **{**main.worker_settings, "bconfcli": conf})
        for conf in (plain, included, late)
    ]
    clients = [stack.client(broker.wait_ready().admin, max_age=0) for broker in brokers]
    assert [names(client.query("c:")) for client in clients] == [{"on-main"}] * 3

    late.write_text(plain.read_text())
    main.stop()
    with Monitor(included) as bare:
        assert b"on-standby" in bare.ask("c:")
    for broker, client in zip(brokers, clients):
        broker.wait_for_log("does not follow server_failover")
        reply = client.query("c:")
        assert (reply.status, "server_failover" in reply.message) == ("unavailable", True)

    main.start()
    for client in clients:
        wait_for("the main server", lambda client=client: client.query("c:").status == "ok")
        assert names(client.query("c:")) == {"on-main"}
