"""What users have stored opens in every later release. These are format 1: never edit them."""

import json

import burpmq
import zmq
from lab.stack import run
from zmq.utils import z85

BROKER_KEY = "[Broker]\nformat = 1\npublic_key = {public}\nsecret_key = {secret}\n"
KEYS = """\
# Who may connect. Change it with `burpmq key`.
[Keys]
format = 1

[Key 1]
name = admin
role = admin
servers =
public_key = {admin}

[Key 2]
name = web
role = client
servers = paris,lyon
public_key = {web}

[Key 3]
name = paris
role = worker
servers = paris
public_key = {paris}

[End]
whole = yes
"""
CREDENTIALS = """\
# burpmq credentials for {name}. Keep this file secret.
[Credentials]
format = 1
public_key = {public}
secret_key = {secret}

# One section for each broker. The first that answers is used.
[Broker 1]
endpoint = {endpoint}
public_key = {broker}
"""
SETTINGS = {
    "Global": "pool=8 drain_timeout=1m port=11111 bind=127.0.0.1 password='a#b' ssl=off sslcert= "
    "sslkey=",
    "Burp": "burpbin=/usr/sbin/burp bconfcli=/etc/burp/burp.conf timeout=0.5 browse_timeout=1h "
    "warmup_timeout=90s child_lifetime=7d",
    "Broker": "listen=tcp://*:11112,tcp://[::1]:11113 state_dir=/var/lib/burpmq max_connections=9 "
    "max_in_flight=4096 max_request=31K max_pending=1G max_unsent=2MB",
    "Worker": "server=paris credentials= max_queue=1K max_reply=64G max_held=1.5G max_unread=256K "
    "memory=0 max_index_files=0",
    "Gateway": "server=lyon credentials= max_age=60 caller_timeout=15 max_callers=1 "
    "max_buffered=1M",
}


def key_pair(name):
    secret = name.encode().ljust(32, b".")
    return {
        "secret": secret.hex(),
        "public": z85.decode(zmq.curve_public(z85.encode(secret))).hex(),
    }


def test_keys_and_credentials_of_format_1_serve_and_are_kept(stack, scripted):
    broker = stack.broker(pool=0, start=False)
    holders = {name: key_pair(name)["public"] for name in ("admin", "web", "paris")}
    broker.state_dir.mkdir()
    (broker.state_dir / "broker.key").write_text(BROKER_KEY.format(**key_pair("broker")))
    (broker.state_dir / "keys").write_text(KEYS.format(**holders))
    reach = {"endpoint": broker.endpoint, "broker": key_pair("broker")["public"]}
    for name in holders:
        text = CREDENTIALS.format(name=name, **key_pair(name), **reach)
        (broker.state_dir / f"{name}.creds").write_text(text)

    broker.start()
    stack.worker(broker.state_dir / "paris.creds", pool=1, server="paris", **scripted.settings)
    broker.wait_ready(1, "paris")
    web = broker.state_dir / "web.creds"
    assert stack.client(web, server="paris").query("c:").status == "ok"
    assert stack.client(web, server="default").query("c:").status == "denied"
    with burpmq.Client(web, server="paris") as client:
        assert [each.name for each in client.clients()] == ["scripted"]

    broker.add_key("later")
    keys = json.loads(run("burpmq", "key", "list", "--json", "-c", broker.conf).stdout)["keys"]
    assert {key["name"]: key["public_key"] for key in keys[:3]} == holders
    assert [key["servers"] for key in keys] == [None, ["paris", "lyon"], ["paris"], None]


def test_every_setting_of_the_first_release_is_known(tmp_path):
    conf = tmp_path / "burpmq.cfg"
    conf.write_text("".join("\n".join([f"[{s}]", *SETTINGS[s].split(), ""]) for s in SETTINGS))
    result = run("burpmq-broker", "--check", "-c", conf)
    assert (result.returncode, result.stderr) == (0, "")
