"""Nothing that the worker remembers outlives what it was true of."""

import os
import signal

import pytest
from lab.burp import Lab
from lab.host import wait_for
from lab.stack import Stack


class Site:
    """The client `web` has one real backup, of the file `old`, and all of it is remembered."""

    def __init__(self, lab, stack):
        self.lab = lab
        self.top = lab.data / "web"
        lab.add_client("web")
        self.permit("restore_client = monitor\n")
        (self.top / "old").write_text("old")
        lab.backup("web")
        self.broker = stack.broker(pool=2, **lab.worker_settings).wait_ready()
        self.client = stack.client(self.broker.admin, max_age=0)
        wait_for("the log to be kept", lambda: self.is_remembered("c:web:b:1:l:backup_stats"))
        wait_for("the index", lambda: self.names() and self.is_remembered("c:web:b:1:p:/"))

    def permit(self, line):
        (self.lab.dir / "clients/web").write_text(f"password = lab\n{line}")

    def is_remembered(self, query):
        hits = self.broker.metrics()["memory_hits"]
        return self.client.query(query).json() and self.broker.metrics()["memory_hits"] > hits

    def backup(self, suffix):
        return self.client.query(f"c:web:b:1{suffix}").json()["clients"][0]["backups"][0]

    def names(self):
        return [entry["name"] for entry in self.backup(f":p:{self.top}")["browse"]["entries"]]

    def statuses(self):
        return {
            self.client.query(f"c:web:b:1{end}").status for end in ("", ":l:backup_stats", ":p:/")
        }


@pytest.fixture(scope="module", params=[0, 1], ids=["no browse cache", "browse cache"])
def site(request, tmp_path_factory):
    settings = {"monitor_browse_cache": request.param, "restore_client": "nobody"}
    with Lab(**settings) as lab, Stack(tmp_path_factory.mktemp("site")) as stack:
        yield Site(lab, stack)


def test_restore_adds_its_log_and_that_is_never_kept(site):
    site.lab.run_client("web", "-a", "r", "-b", "1", "-d", str(site.lab.dir / "restored"))
    wait_for("its log", lambda: "restore_stats" in site.backup(":l:backup_stats")["logs"]["list"])
    assert "restore" in site.backup(":p:/")["logs"]["list"]
    wait_for(
        "the restore to end",
        lambda: site.client.query("c:web").json()["clients"][0]["run_status"] == "idle",
    )
    for _ in range(2):
        assert not site.is_remembered("c:web:b:1:l:restore")


def test_nothing_of_a_deleted_backup_is_served_under_its_number_again(site):
    old = site.backup(":l:backup_stats")
    site.lab.run_client("web", "-a", "delete", "-b", "1")
    assert site.client.query("c:web:b:1:l:backup").status == "not_found"
    (site.top / "old").rename(site.top / "new")
    (site.top / "more").write_text("more")
    site.lab.backup("web")

    # The index and the stats of the old one are still in memory, and so is a child's own tree.
    assert set(site.names()) - {"."} == {"more", "new"}
    new = site.backup(":l:backup_stats")
    assert new["timestamp"] > old["timestamp"]
    assert new["logs"]["backup_stats"] != old["logs"]["backup_stats"]
    wait_for("the new index", lambda: site.names() and site.is_remembered("c:web:b:1:p:/"))
    assert site.names() == [".", "more", "new"]


def test_what_is_remembered_is_hidden_while_the_permission_is_withdrawn(site):
    wait_for("the log to be kept", lambda: site.is_remembered("c:web:b:1:l:backup_stats"))
    assert site.statuses() == {"ok"}
    for line, status in (("", "not_found"), ("restore_client = monitor\n", "ok")):
        site.permit(line)
        for pid in site.broker.burp_pids():  # as child_lifetime would
            os.kill(pid, signal.SIGKILL)
        assert site.statuses() == {status}
