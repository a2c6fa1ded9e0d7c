"""The cases that have many objects behind a slow API, many stacks, or a large value."""

import dataclasses
import json
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import stacks
import table
from cases import Cases, Measure, medians, shipped
from projects import PLUGINS, TOOLS, Cost, Tofu, Ubx

NAMES = ["refresh", "jobs", "stacks", "terragrunt", "element", "check", "large"]

OBJECTS = """
terraform {
  required_providers { restapi = { source = "hashicorp/restapi" } }
}
provider "restapi" { uri = "http://127.0.0.1:PORT" }
resource "restapi_object" "all" {
  count = COUNT
  path  = "/objects"
  data  = jsonencode({ id = "NAME${count.index}", size = count.index == 0 ? SIZE : 0 })
}
"""

MODULE = stacks.nulls(5) + 'output "id" { value = null_resource.each[0].id }\n'
CALLER = """
module "five" { source = "../modules/five" }
output "id" { value = module.five.id }
"""

HOLDER = 'resource "null_resource" "a" { triggers = { v = file("value") } }\n'

PAIRS = """
resource "terraform_data" "a" { count = COUNT }
resource "terraform_data" "b" {
  count = COUNT
  input = element(terraform_data.a[*].id, count.index)
}
"""


class Store(ThreadingHTTPServer):
    """A JSON store for the restapi provider, which counts its reads and delays its replies."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects: dict[str, bytes] = {}
        self.reads: list[str] = []
        self.delay = 0.0

    def source(self, count: int, name: str = "o", size: int = 0) -> str:
        """A stack of objects in this store. Only the first depends on `size`."""
        text = OBJECTS.replace("PORT", str(self.server_port)).replace("NAME", name)
        return text.replace("COUNT", str(count)).replace("SIZE", str(size))


class Handler(BaseHTTPRequestHandler):
    server: Store

    def reply(self, body: bytes) -> None:
        time.sleep(self.server.delay)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.server.reads.append(self.path)
        self.reply(self.server.objects[self.path.rpartition("/")[2]])

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.objects[json.loads(body)["id"]] = body
        self.reply(body)

    def log_message(self, *_: object) -> None:
        """Keeps the requests out of the table."""


@contextmanager
def store() -> Iterator[Store]:
    with Store() as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()


def put(project: Ubx, files: dict[str, str]) -> None:
    for name, text in files.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text(text)


def peak(project: Ubx, *words: str) -> float:
    """A command's own peak in megabytes. A child's starts from its parent's, so it is watched."""
    before = project.bench
    project.bench = dataclasses.replace(before, watches_memory=sys.platform == "linux")
    cost, project.bench = project(*words), before
    return cost.own or cost.largest


@dataclasses.dataclass
class Estates(Cases):
    def empty(self) -> Ubx:
        """A ledger whose top folder is no stack."""
        project = Ubx(self.bench)
        project.init(stacks.edition(1))
        (project.folder / "main.tf").unlink()
        return project

    def waiting(self) -> "Estates":
        """For work that waits on an API, where CPU time would say nothing."""
        bench = dataclasses.replace(self.bench, counts_cpu=False)
        return dataclasses.replace(self, bench=bench)

    def one_among(self, count: int, target: int) -> None:
        with store() as server:
            ours = shipped(Ubx(self.bench), server.source(count))
            theirs = Tofu(self.bench)
            theirs.init(server.source(count, size=1))
            state = theirs.folder / "terraform.tfstate"
            ours.run("sh", "-c", '"$0" export >"$1"', self.bench.binary, state)
            ours.write(server.source(count, size=1))
            server.delay = 0.1
            server.reads.clear()
            plan = partial(ours, "plan", "--refresh", "changed")
            costs = medians(self.runs, plan)
            reads = len(server.reads) // self.runs
            server.reads.clear()
            costs.append(theirs("plan", "-no-color"))
            if "1 to update" not in ours.said or " 1 to change" not in theirs.said:
                sys.exit(f"the plans differ:\n{ours.said}\n{theirs.said[-2000:]}")
            work = f"`plan --refresh changed`, 1 of {count:,} objects, 100 ms API"
            table.faster(work, costs, target)
            against = f"OpenTofu: {len(server.reads):,}"
            cells = "its reads", str(reads), against, "", "at most 10"
            table.row(*cells, is_met=reads <= 10)

    def refresh(self) -> None:
        self.waiting().one_among(self.size(2000), 30)
        self.waiting().one_among(self.size(10_000), 100)

    def jobs(self) -> None:
        def ship(*options: str) -> Cost:
            with store() as server:
                project = self.waiting().with_remote()
                put(project, {f"{n}/main.tf": server.source(1, n) for n in "abcdefgh"})
                project("propose", "--affected", "-m", "Start")
                project("accept", "--yes", "--push")
                server.delay = 1.5 * min(self.scale, 1)
                return project("ship", "--all", *options)

        costs = medians(min(self.runs, 3), ship, partial(ship, "--jobs", "1"))
        work = "`ship --all`, 8 independent stacks, 1.5 s API"
        table.faster(work, costs, 6, "`--jobs 1`")

    def with_remote(self) -> Ubx:
        """An empty ledger whose remote adds a byte to the file `pushes` for each push."""
        project = self.empty()
        remote, pushes = project.root / "remote.git", project.root / "pushes"
        project.git("init", "--bare", "--initial-branch=main", str(remote))
        hook = remote / "hooks/pre-receive"
        hook.write_text(f"#!/bin/sh\necho >>'{pushes}'\n")
        hook.chmod(0o755)
        project.git("remote", "add", "origin", str(remote))
        project.git("push", "--set-upstream", "origin", "main")
        return project

    def many_stacks(self, count: int) -> tuple[Cost, Cost, int]:
        """What the first proposal and the first ship cost, and the ship's pushes."""
        project = self.with_remote()
        pushes = project.root / "pushes"
        put(project, {f"s{n}/main.tf": CALLER for n in range(count)})
        put(project, {"modules/five/main.tf": MODULE})
        proposing = project("propose", "--affected", "-m", "Start")
        project("accept", "--yes", "--push")
        pushes.write_text("")
        return proposing, project("ship", "--all"), len(pushes.read_text())

    def stacks(self) -> None:
        small = self.size(30)
        sizes = [10 * small, small] * min(self.runs, 3)
        taken = [self.working().many_stacks(count) for count in sizes]
        many, few = (
            (
                Cost(median(each[0].seconds for each in runs)),
                Cost(median(each[1].seconds for each in runs)),
                max(each[2] for each in runs),
            )
            for runs in (taken[::2], taken[1::2])
        )
        work = f"first `propose --affected`, {10 * small} stacks, CPU time"
        table.at_most(work, [many[0], few[0]], 11, str(small))
        table.at_most("their `ship --all`, CPU time", [many[1], few[1]], 11, str(small))
        cells = "its pushes", str(many[2]), "", "", f"at most {2 * small}"
        table.row(*cells, is_met=many[2] <= 2 * small)

    def terragrunt(self) -> None:
        count, project = self.size(50), self.empty()
        unit = 'terraform { source = "../../modules//one" }\n'
        put(project, {f"live/u{n}/terragrunt.hcl": unit for n in range(count)})
        put(project, {"modules/one/main.tf": stacks.nulls(1)})
        mirror = (
            f'provider_installation {{\n filesystem_mirror {{ path = "{PLUGINS}" }}\n}}'
        )
        (project.root / ".tofurc").write_text(mirror)
        project.variables["TG_TF_PATH"] = str(TOOLS / "programs/bin/tofu")
        # OpenTofu crashes when it fills a shared cache from a mirror, which it only links to.
        project.variables["TG_NO_AUTO_PROVIDER_CACHE_DIR"] = "true"
        words = "run", "--all", "--non-interactive", "--working-dir=live", "plan"
        theirs = partial(project.run, TOOLS / "terragrunt/bin/terragrunt", *words)
        ours = partial(project, "plan", "--affected")
        # The first runs install the provider.
        medians(1, ours, theirs)
        costs = medians(min(self.runs, 3), ours, theirs)
        table.faster(f"planning {count} Terragrunt units", costs, 10, "Terragrunt")

    def working(self) -> "Estates":
        """For a target that is set in CPU time."""
        bench = dataclasses.replace(self.bench, counts_cpu=True)
        return dataclasses.replace(self, bench=bench)

    def element(self) -> None:
        small = self.size(300)

        def plan(count: int) -> Measure:
            project = Ubx(self.bench)
            project.init(PAIRS.replace("COUNT", str(count)))
            return partial(project, "plan")

        work = f"planning {10 * small:,} of `element(a[*].id, count.index)`"
        costs = medians(self.runs, plan(10 * small), plan(small))
        table.at_most(work, costs, 11, str(small))
        self.tenfold("shipping them", lambda n: PAIRS.replace("COUNT", str(n)), small)

    def check(self) -> None:
        def proposed(commits: int) -> Ubx:
            project = Ubx(self.bench)
            project.init(stacks.edition(1), commits)
            project.ship()
            project.write(stacks.edition(2))
            project("propose", "-m", "Edit")
            return project

        def unapproved(project: Ubx) -> Cost:
            cost = project.run(self.bench.binary, "check", status=1)
            if "has 0 of the 1 approval" not in project.said:
                sys.exit(f"check failed for another reason:\n{project.said}")
            return cost

        def cold(project: Ubx) -> Cost:
            project.forget()
            return project("check")

        count = self.size(100_000)
        both = proposed(count), proposed(1)
        costs = self.warm(*(partial(unapproved, each) for each in both))
        work = f"`check` with a proposal, after {count:,} older commits"
        table.at_most(work, costs, 2, "none")
        for project in both:
            project("approve", "--yes")
            project("verify", "--json")
            project.variables["UBX_ROOT"] = json.loads(project.said)["root"]
        costs = self.warm(*(partial(cold, each) for each in both))
        table.at_most("the same, cold, with `UBX_ROOT` as in CI", costs, 2, "none")

    def large(self) -> None:
        size = self.size(5_000_000)

        def edited(times: int) -> Ubx:
            project = Ubx(self.bench)
            project.init(HOLDER)
            put(project, {".git/info/exclude": "value"})
            lines = [f"{n:014}: {n * 7919:024x}\n" for n in range(size // 41)]
            for edit in range(times + 1):
                lines[edit * len(lines) // 21] = f"edit {edit}\n"
                put(project, {"value": "".join(lines)})
                project.ship()
            return project

        both = edited(20), edited(1)
        logs = [partial(each, "log", "-n", "1") for each in both]
        costs = self.warm(*logs)
        work = f"`log -n 1`, after 20 edits to a {size / 1e6:g} MB value"
        table.at_most(work, costs, 1.2, "after one")
        many, one = (
            median(peak(each, "log", "-n", "1") for _ in range(self.runs * 5))
            for each in both
        )
        peaks = f"{many:.0f} MB", f"after one: {one:.0f} MB", f"{many / one:.2f}x"
        table.row("its memory", *peaks, "at most 1.2x", is_met=many <= 1.2 * one)
        files = filter(Path.is_file, (both[0].folder / ".ubx").rglob("*"))
        held, most = sum(file.stat().st_size for file in files) / 1e6, 22 * size / 1e6
        cells = "`.ubx/` after those edits", f"{held:.3g} MB", "", ""
        table.row(*cells, f"at most {most:g} MB", is_met=held <= most)
