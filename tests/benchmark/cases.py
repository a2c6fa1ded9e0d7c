"""What is measured, and against which target."""

import dataclasses
import itertools
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import stacks
import table
from projects import PYTHON, Bench, Cost, Tofu, Ubx, moto

Tool = TypeVar("Tool", Ubx, Tofu)
Measure = Callable[[], Cost]

NAMES = [
    "aws",
    "one",
    "thousand",
    "plan",
    "wide",
    "memory",
    "chain",
    "packed",
    "commits",
    "history",
    "verify",
]


def shipped(project: Tool, source: str) -> Tool:
    project.init(source)
    project.ship()
    return project


def medians(runs: int, *measures: Measure) -> list[Cost]:
    """Takes the measures in turn, so that a busy moment costs each alike."""
    rounds = [[measure() for measure in measures] for _ in range(runs)]
    columns = zip(*rounds, strict=True)
    return [Cost(statistics.median(c.seconds for c in costs)) for costs in columns]


@dataclasses.dataclass
class Cases:
    bench: Bench
    runs: int
    scale: float
    proposals: int
    ledgers: dict[int, Ubx] = dataclasses.field(default_factory=dict)

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def warm(self, *measures: Measure) -> list[Cost]:
        """For commands that take milliseconds, and so vary more."""
        medians(1, *measures)
        return medians(self.runs * 5, *measures)

    def first_ship(self, tool: type[Ubx | Tofu], source: str) -> Measure:
        def measure() -> Cost:
            project = tool(self.bench)
            project.init(source)
            return project.ship()

        return measure

    def aws(self) -> None:
        with moto() as variables:
            bench = dataclasses.replace(self.bench, variables=variables)
            ours = shipped(Ubx(bench), stacks.aws("ours"))
            theirs = shipped(Tofu(bench), stacks.aws("theirs"))
            costs = medians(self.runs, ours.plan, theirs.plan)
            table.faster("`plan`, no changes, 9 AWS resources, warm", costs, 4)
            costs = medians(self.runs, ours.cold_plan, theirs.cold_plan)
            table.faster("the same, cold", costs, 1, "OpenTofu, with `init`")

    def ship(self, count: int, target: float, runs: int) -> None:
        measures = (self.first_ship(tool, stacks.nulls(count)) for tool in (Ubx, Tofu))
        work = f"`propose` + `accept` + `ship`, {count:,} null_resource"
        table.faster(work, medians(runs, *measures), target)

    def one(self) -> None:
        self.ship(1, 2, self.runs * 5)

    def thousand(self) -> None:
        self.ship(self.size(1000), 3.5, self.runs)

    def plan(self) -> None:
        count = self.size(1000)
        ours = shipped(Ubx(self.bench), stacks.nulls(count))
        theirs = shipped(Tofu(self.bench), stacks.nulls(count))
        costs = medians(self.runs, ours.plan, theirs.plan)
        table.faster(f"`plan`, no changes, {count:,} resources", costs, 3)

    def tenfold(self, work: str, source: Callable[[int], str], small: int) -> None:
        measures = (self.first_ship(Ubx, source(n)) for n in (10 * small, small))
        table.at_most(work, medians(min(self.runs, 3), *measures), 11, f"{small:,}")

    def wide(self) -> None:
        small = self.size(1000)
        self.tenfold(f"shipping {10 * small:,} resources", stacks.nulls, small)

    def memory(self) -> None:
        if sys.platform != "linux":
            print("memory is measured only on Linux", file=sys.stderr)
            return
        count = self.size(10_000)
        bench = dataclasses.replace(self.bench, watches_memory=True)
        watched = dataclasses.replace(self, bench=bench)
        ours, theirs = (
            watched.first_ship(t, stacks.nulls(count))() for t in (Ubx, Tofu)
        )
        table.row(
            f"peak memory for {count:,} resources (and of any process)",
            f"{ours.own:.0f} MB ({ours.largest:.0f} MB)",
            f"OpenTofu: {theirs.own:.0f} MB ({theirs.largest:.0f} MB)",
            f"{ours.own / theirs.own:.2f}x the memory",
            "under 250 MB",
            is_met=ours.own < 250,
        )

    def chain(self) -> None:
        small = self.size(100)
        work = f"shipping a chain of {10 * small:,} dependent resources"
        self.tenfold(work, stacks.links, small)

    def packed(self) -> None:
        count = self.size(10_000)
        project = shipped(Ubx(self.bench), stacks.nulls(count))
        before = project.packed_bytes() / 1000
        project.write(stacks.nulls(count, first="changed"))
        project.ship()
        after = project.packed_bytes() / 1000
        table.row(
            f"changing 1 of {count:,} resources, packed",
            f"{after:,.0f} KB",
            f"before: {before:,.0f} KB",
            f"{after - before:.1f} KB added",
            "under 50 KB",
            is_met=after - before < 50,
        )

    def commits(self) -> None:
        half = self.size(50_000)
        busy = Ubx(self.bench)
        busy.init(stacks.nulls(1), commits=half)
        busy.ship()
        busy.add_commits(half)
        costs = self.warm(busy.plan, shipped(Ubx(self.bench), stacks.nulls(1)).plan)
        table.at_most(
            f"`plan` among {2 * half:,} unrelated commits", costs, 1.2, "none"
        )

    def ledger(self, count: int) -> Ubx:
        """A stack with this many shipped proposals: three real ones, and copies between."""
        if count not in self.ledgers:
            project = self.ledgers[count] = shipped(Ubx(self.bench), stacks.edition(1))
            project.write(stacks.edition(2))
            project.ship()
            script = Path(__file__).with_name("lengthen.py")
            project.run(PYTHON, script, project.root / "key", str(count - 3))
            project.write(stacks.edition(count))
            project.ship()
            project("verify")
        return self.ledgers[count]

    def history(self) -> None:
        both = [self.ledger(self.proposals), self.ledger(10)]
        for words in [
            ["status"],
            ["why", "terraform_data.steady"],
            ["plan", "--exit-code"],
        ]:
            costs = self.warm(*(partial(project, *words) for project in both))
            work = f"`{words[0]}` after {self.proposals:,} proposals, warm"
            table.at_most(work, costs, 2, "after 10")

    def verify(self) -> None:
        project = self.ledger(self.proposals)
        signers = project.root / "signers"
        signers.write_text(f"* {(project.root / 'key.pub').read_text()}")
        signed = project.git("rev-list", "--all", "--header").count("\ngpgsig ")
        newest = project.git("rev-list", "--first-parent", "-20", "ubx/receipts/main")
        sample = itertools.cycle(newest.split())

        def ours() -> Cost:
            project.forget()
            return Cost(project("verify").seconds / signed)

        def theirs() -> Cost:
            setting = f"gpg.ssh.allowedSignersFile={signers}"
            return project.run("git", "-c", setting, "verify-commit", next(sample))

        costs = medians(min(self.runs, 3), ours) + medians(20, theirs)
        work = f"`verify`, cold, for each of {signed:,} signatures"
        table.faster(work, costs, 50, "`git verify-commit`")
