"""Two sites, two brokers and a client, each on a host of its own."""

import contextlib
import json
import shutil
from types import SimpleNamespace

import pytest
from lab.burp import Lab, Monitor
from lab.flow import Flow
from lab.host import wait_for
from lab.scripted_burp import standard_reply
from lab.stack import Stack, run

WORKERS = {"paris": 2, "lyon": 1}


@pytest.fixture(scope="module")
def installation(network, tmp_path_factory):
    """Each site has a burp server and a worker. The host `annex` has a second worker for paris."""
    hosts = {name: network.host(name) for name in (*WORKERS, "annex", "first", "second", "desk")}
    with contextlib.ExitStack() as exits:
        labs, monitors = {}, {}
        for site in WORKERS:
            host = hosts[site]
            lab = labs[site] = exits.enter_context(Lab(prefix=host.prefix, host=host.address))
            for number in range(8):
                lab.add_client(f"{site}{number}")
            monitors[site] = exits.enter_context(Monitor(lab.monitor_conf, host.prefix))

        stack = exits.enter_context(Stack(tmp_path_factory.mktemp("hosts")))
        brokers = [
            stack.broker(start=False, prefix=host.prefix, pool=0, listen=f"tcp://{host.address}:99")
            for host in (hosts["first"], hosts["second"])
        ]
        endpoints = [broker.endpoint for broker in brokers]
        keys = {site: brokers[0].add_key(site, "worker", [site], endpoints) for site in WORKERS}
        creds = brokers[0].add_key("desk", endpoints=endpoints)
        for broker in brokers:
            broker.admin = brokers[0].add_key(broker.dir.name, "admin", [], [broker.endpoint])
        shutil.copytree(brokers[0].state_dir, brokers[1].state_dir, dirs_exist_ok=True)
        for broker in brokers:
            broker.start()
        for host, site in (("paris", "paris"), ("annex", "paris"), ("lyon", "lyon")):
            settings = {**labs[site].worker_settings, "pool": 1}
            stack.worker(keys[site], prefix=hosts[host].prefix, server=site, **settings)

        answers = {
            site: {query: monitor.ask(query) for query in (f"c:{site}{n}" for n in range(8))}
            for site, monitor in monitors.items()
        }
        yield SimpleNamespace(hosts=hosts, brokers=brokers, creds=creds, answers=answers)


@pytest.fixture
def sites(installation):
    """The installation, once every part has returned from the last test."""
    for broker in installation.brokers:
        for site, count in WORKERS.items():
            broker.wait_for_metrics(site, workers=count, children_ready=count)
    return installation


def cli(sites, *args):
    return run("burpmq", *args, "--creds", sites.creds, prefix=sites.hosts["desk"].prefix)


def flow_to(sites, site):
    return Flow(sites.creds, sites.answers[site], host=sites.hosts["desk"], server=site)


def carries(host, flow):
    """Whether the flow passes through the host. Heartbeats alone are far fewer packets."""
    before = host.packets_sent()
    flow.advance(1000)
    return host.packets_sent() - before > 100


@pytest.mark.parametrize(("site", "other"), [("paris", "lyon"), ("lyon", "paris")])
def test_each_server_name_gives_its_own_sites_answers(sites, site, other):
    own = cli(sites, "query", f"c:{site}0", "--server", site)
    assert f'"name":"{site}0"' in own.stdout
    assert own.stdout.encode() == sites.answers[site][f"c:{site}0"] + b"\n"
    assert cli(sites, "query", f"c:{other}0", "--server", site).returncode == 1


def test_site_that_is_cut_off_is_reported_as_down_and_the_other_is_served(sites):
    with sites.hosts["lyon"].partitioned():
        result = cli(sites, "clients", "--json")
    servers = {server["name"]: server for server in json.loads(result.stdout)["servers"]}
    assert result.returncode == 3
    assert servers["lyon"]["error"] == "unavailable"
    assert "paris0" in [client["name"] for client in servers["paris"]["clients"]]


def test_partition_of_a_worker_fails_no_request(sites):
    annex = sites.hosts["annex"]
    with flow_to(sites, "paris") as flow:
        assert carries(annex, flow)
        with annex.partitioned():
            sites.brokers[0].wait_for_metrics("paris", workers=1)
            flow.advance()
        wait_for("the worker to be used again", lambda: carries(annex, flow))
    assert flow.failures == []


def test_partition_of_the_first_broker_fails_no_request_and_it_is_used_again(sites):
    first, second = sites.hosts["first"], sites.hosts["second"]
    with flow_to(sites, "lyon") as flow:
        assert carries(first, flow)
        with first.partitioned():
            assert carries(second, flow)
        wait_for("the second broker to be left", lambda: not carries(second, flow))
        assert carries(first, flow)
    assert flow.failures == []


def test_partition_of_the_second_broker_fails_no_request(sites):
    with flow_to(sites, "lyon") as flow, sites.hosts["second"].partitioned():
        sites.brokers[1].wait_for_metrics("lyon", workers=0)
        flow.advance()
    assert flow.failures == []


def test_new_client_is_answered_while_the_first_broker_is_cut_off(sites):
    with sites.hosts["first"].partitioned():
        assert cli(sites, "query", "c:lyon0", "--server", "lyon").returncode == 0


def test_packet_loss_on_both_hops_fails_no_request(sites):
    first = sites.hosts["first"]
    with flow_to(sites, "lyon") as flow, first.losing(2):
        while first.packets_lost() < 30:
            flow.advance()
    assert flow.failures == []


def test_far_broker_answers_a_new_client_when_the_near_one_has_no_worker(network, stack, scripted):
    here, there = network.host("here"), network.host("there")
    there.delay(25)
    far = stack.broker(
        prefix=there.prefix, listen=f"tcp://{there.address}:99", pool=1, **scripted.settings
    )
    near = stack.broker(prefix=here.prefix, pool=0, state_dir=far.state_dir)
    creds = far.wait_ready().add_key("desk", endpoints=[near.endpoint, far.endpoint])
    alone = far.add_key("near", endpoints=[near.endpoint])
    assert near.cli("query", "c:x", "--creds", alone).returncode == 3  # and its patience is over
    assert (
        near.cli("query", "c:x", "--creds", creds).stdout.encode() == standard_reply("c:x") + b"\n"
    )


@pytest.fixture
def without_ipv6(network):
    host = network.host("old")
    host.disable_ipv6()
    return host


def test_defaults_work_without_ipv6(without_ipv6, stack, scripted):
    broker = stack.broker(start=False, prefix=without_ipv6.prefix, pool=1, **scripted.settings)
    del broker.settings["listen"]
    broker.configure()
    assert broker.start().cli("query", "c:x").stdout.encode() == standard_reply("c:x") + b"\n"


def test_explicit_ipv6_address_fails_clearly_without_ipv6(without_ipv6, stack):
    broker = stack.broker(start=False, pool=0, listen="tcp://[::1]:11112")
    result = run("burpmq-broker", "-c", broker.conf, prefix=without_ipv6.prefix)
    assert result.returncode == 2
    assert "cannot listen on tcp://[::1]:11112" in result.stderr
    assert "Does this host have IPv6" in result.stderr


def test_gateways_default_works_without_ipv6_and_its_loopback_fails_clearly(
    without_ipv6, stack, scripted
):
    settings = {"pool": 1, "port": 11111, "password": "lab", **scripted.settings}
    broker = stack.broker(prefix=without_ipv6.prefix, **settings)
    with without_ipv6.entered():
        assert broker.caller().query("c:x") == ("OK", standard_reply("c:x"))
    broker.stop()
    broker.configure(bind="::1")
    result = run("burpmq-broker", "-c", broker.conf, prefix=without_ipv6.prefix)
    assert result.returncode == 2
    assert "Does this host have IPv6?" in result.stderr
