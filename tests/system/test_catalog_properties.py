"""find, history, diff and du against brute force, with the real burp.

CATALOG_SEED chooses other histories and questions.
"""

import fnmatch
import os
import random
import time
from collections import Counter

import pytest
from lab import catalog_oracle as oracle
from lab.burp import Lab
from lab.catalog_oracle import Backup
from lab.catalog_random import NAMES, Machine, random_pattern, random_spelling
from lab.catalog_storage import Storage, burp_order, compress, manifest_record, scan
from lab.host import wait_for
from lab.stack import Stack

SEED = int(os.environ.get("CATALOG_SEED", "1"))
DAY = 86_400
ROUNDS = 12

# The tops of each client's tree, and the most files that come into a folder at once.
MACHINES = {
    "root": (["/"], 5),
    "homes": (["/home/a", "/home/a b", "/srv/x/y"], 5),
    "windows": (["C:", "D:/data"], 100),
    "large": (["/"], 900),
}


class Site:
    """A server, its worker, and what each backup holds. Each `check_` asks one random question."""

    def __init__(self, lab, stack):
        self.lab, self.rng = lab, random.Random(SEED)
        lab.fleet(0, 0)
        self.storage = {name: Storage(lab, name) for name in MACHINES}
        self.backups = {name: {} for name in [*MACHINES, "seed"]}
        self.paths = {name: {"/nowhere": None} for name in self.backups}  # an ordered set
        self.answered = Counter()  # the questions that had results, for each method
        lab.restart()
        self.broker = stack.broker(pool=2, **lab.worker_settings).wait_ready()
        self.client = stack.client(self.broker.admin, max_age=0)
        self.note_real_backup()

    def note(self, name, backup):
        self.backups[name][backup.number] = backup
        self.paths[name] |= dict.fromkeys(backup.tree)

    def note_real_backup(self):
        newest = self.client.query("c:seed").json()["clients"][0]["backups"][0]
        self.note(
            "seed", Backup(newest["number"], newest["timestamp"], scan(self.lab.data / "seed"))
        )

    def ask(self, method, name, params):
        """The results, or None for not_found, and the backups that each client is missing."""
        params = {key: value for key, value in params.items() if value is not None}
        print(method, name, ascii(params))
        reply = self.client.drain(self.client.submit_stream(method, name, params))
        assert reply.status in ("ok", "not_found"), reply.message
        rows = [row for row in reply.rows() if "path" in row]
        missing = {row["missing"]: row["backups"] for row in reply.rows() if "missing" in row}
        assert not missing or params.get("wait") is False, reply.rows()
        self.answered[method] += bool(rows)
        return rows if reply.status == "ok" else None, missing

    def some_path(self, name):
        """It may be long gone, or a folder that has no entry, or only the start of a name."""
        path = self.rng.choice(list(self.paths[name]))
        for _ in range(self.rng.choice([0, 0, 1, 2, 5])):
            path = path.rpartition("/")[0] or ("/" if path[0] == "/" else path)
        return path[:-1] if len(oracle.name_of(path)) > 2 and self.rng.random() < 0.05 else path

    def maybe(self, value, chance=0.5):
        return value if self.rng.random() < chance else None

    def versions(self, name, wanted, missing, since=0):
        backups = [
            backup
            for backup in self.backups[name].values()
            if backup.timestamp >= since and backup.number not in missing.get(name, [])
        ]
        rows = oracle.versions(backups, wanted)
        return [{"server": "default", "client": name, **row} for row in rows]

    def check_find(self, name, only_it=True, wait=None):
        rng = self.rng
        times = [backup.timestamp for backup in self.backups[name].values()]
        globs = rng.sample(["r*", "*s", "[hl]*", "se?d", "windows", "home"], 2)
        params = {
            "pattern": random_pattern(rng, self.some_path(name)),
            "ignore_case": self.maybe(rng.random() < 0.9),
            "since": self.maybe(rng.choice(times or [1]) + rng.randint(0, 1), 0.3),
            "clients": None if only_it else self.maybe(globs),
            "wait": wait,
        }
        rows, missing = self.ask("find", name if only_it else None, params)
        wanted = oracle.matcher(params["pattern"], bool(params["ignore_case"]))
        assert rows == [
            row
            for each in ([name] if only_it else sorted(self.backups))
            if any(fnmatch.fnmatchcase(each, glob) for glob in params["clients"] or ["*"])
            for row in self.versions(each, wanted, missing, params["since"] or 0)
        ]

    def check_history(self, name, path=None, wait=None):
        path = path or self.some_path(name)
        params = {"path": random_spelling(self.rng, path), "wait": wait}
        rows, missing = self.ask("history", name, params)
        assert rows == self.versions(name, path.__eq__, missing)

    def check_diff(self, name, numbers=None):
        old, new = numbers or self.rng.choices(list(self.backups[name]), k=2)
        path = None if numbers else self.maybe(self.some_path(name))
        params = {"from": old, "to": new, "path": path and random_spelling(self.rng, path)}
        trees = self.backups[name][old].tree, self.backups[name][new].tree
        rows, _ = self.ask("diff", name, params)
        assert rows == oracle.diff(*trees, path or "")
        return rows

    def check_du(self, name, number=None):
        backups, path = self.backups[name], self.maybe(self.some_path(name))
        params = {
            "backup": number or self.rng.choice(list(backups)),
            "against": None if number else self.maybe(self.rng.choice(list(backups))),
            "path": path and random_spelling(self.rng, path),
            "depth": self.rng.choice([None, 0, 1, 2, 3, 100]),
        }
        rows, _ = self.ask("du", name, params)
        assert (rows and sorted(rows, key=lambda row: row["path"])) == oracle.du(
            backups[params["backup"]].tree,
            params["against"] and backups[params["against"]].tree,
            path or "",
            1 if params["depth"] is None else params["depth"],
        )
        places = {row["path"]: place for place, row in enumerate(rows or [])}
        for folder, place in places.items():
            assert all(places.get(above, place) >= place for above in oracle.parents(folder))

    def check_all(self, name, times):
        for _ in range(times):
            self.check_du(name)
            self.check_diff(name)
            self.check_history(name)
            self.check_find(name)
            self.check_find(name)


@pytest.fixture
def site(tmp_path):
    with Lab() as lab, Stack(tmp_path) as stack:
        yield Site(lab, stack)


class History:
    """Makes and deletes one client's backups."""

    def __init__(self, site, name):
        self.site, self.name, self.rng = site, name, site.rng
        self.backups, self.storage = site.backups[name], site.storage[name]
        self.machine = Machine(site.rng, *MACHINES[name])
        self.uses = Counter()

    def add(self, number):
        self.uses[number] += 1
        timestamp = 1_700_000_000 + number * DAY + self.uses[number]
        tree = self.machine.next_day() if self.rng.random() > 0.07 else {}
        orders = [burp_order, os.fsencode, lambda _: self.rng.random()]
        paths = sorted(tree, key=self.rng.choices(orders, [6, 1, 1])[0])
        # Windows lists a drive with a slash.
        records = (manifest_record(path + "/" * (path == "C:"), tree[path]) for path in paths)
        print("add", self.name, number, len(tree))
        self.storage.add(number, timestamp, compress(records), has_stats=len(tree) >= 3)
        self.site.note(self.name, Backup(number, timestamp, tree))

    def delete(self, number):
        print("delete", self.name, number)
        self.storage.delete(number)
        del self.backups[number]

    def advance(self):
        """Returns the new backups' numbers, in random order. Some may have been used before."""
        rng, new = self.rng, []
        doomed = rng.sample(list(self.backups), rng.randint(0, len(self.backups) // 2))
        if self.backups and rng.random() < 0.3:
            doomed = sorted({*doomed, max(self.backups)})
        for number in doomed:
            self.delete(number)
            if rng.random() < 0.2:
                new.append(number)
            elif rng.random() < 0.3:
                assert self.site.ask("du", self.name, {"backup": number})[0] is None
        last = max([0, *self.backups, *new])
        new += range(last + 1, last + 1 + rng.randint(0 if last else 1, 4))
        for number in new:
            self.add(number)
        return rng.sample(new, len(new))


def test_random_histories_of_awkward_trees(site):
    site.rng.seed(SEED)
    site.answered.clear()
    histories = [History(site, name) for name in MACHINES]
    for round_ in range(ROUNDS):
        for history in histories:
            name = history.name
            for number in history.advance():
                if site.rng.random() < 0.7:
                    site.check_du(name, number)  # which catalogues this backup alone
            if site.rng.random() < 0.3:
                site.rng.choice([site.check_find, site.check_history])(name, wait=False)
            if site.rng.random() < 0.7:  # or else some stay out of the catalog for another round
                site.check_all(name, 4)
        if round_ % 3 == 2:
            for name in MACHINES:
                site.check_find(name, only_it=False)
        if round_ == ROUNDS // 2:
            site.broker.stop()
            site.broker.start().wait_ready()
    assert min(site.answered[method] for method in ("find", "history", "diff", "du")) > 2 * ROUNDS


def test_real_backups_are_what_was_on_the_disk(site):
    site.rng.seed(SEED)
    top = site.lab.data / "seed"

    def back_up():
        """Returns how it differs from the backup before."""
        site.lab.backup("seed")
        site.note_real_backup()
        ended, number = int(time.time()), max(site.backups["seed"])
        rows = site.check_diff("seed", (number - 1, number))
        wait_for("another ctime", lambda: time.time() > ended + 1.02)
        return {os.path.relpath(row["path"], top): row["change"] for row in rows}

    (top / "folders").mkdir()
    for size, name in enumerate(NAMES):
        (top / name).write_bytes(b"x" * size)
        (top / "folders" / name).mkdir()
        (top / "folders" / name / name).write_bytes(b"y" * size * 100)
    (top / "soft").symlink_to("caf\udce9")
    os.link(top / "mail.pst", top / "hard")
    os.mkfifo(top / "pipe")
    assert Counter(back_up().values()) == {"added": 3 * len(NAMES) + 4}

    (top / "new\nline").write_text("edited")
    (top / "caf\udce9").chmod(0o600)
    (top / "folders/日本").chmod(0o700)
    (top / "*").unlink()
    (top / "folders/a/z").write_text("added")
    (top / "folders/οδος").rename(top / "folders/δρόμος")
    (top / "a").unlink()
    (top / "a").mkdir()
    (top / "soft").unlink()
    (top / "soft").symlink_to("caf\udce8")
    assert back_up() == {
        "new\nline": "modified",
        "caf\udce9": "attributes",
        "folders/日本": "attributes",
        "*": "removed",
        "folders/a/z": "added",
        "folders/οδος": "removed",
        "folders/οδος/οδος": "removed",
        "folders/δρόμος": "added",
        "folders/δρόμος/οδος": "added",
        "a": "modified",
        "soft": "modified",
    }
    assert back_up() == {}

    for path in site.paths["seed"]:
        site.check_history("seed", path)
    site.check_all("seed", 30)
