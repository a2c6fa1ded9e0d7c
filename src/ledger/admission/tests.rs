use serde_json::json;

use super::*;
use crate::ledger::recent::News;
use crate::ledger::stack::ProposalLink;
use crate::record::trust::{Emergency, Vault};

const ROOT: Id = Id([1; 32]);
const OWN: Id = Id([2; 32]);
const OTHER: Id = Id([3; 32]);

/// A proposal that passes every gate, until a test spoils it.
struct Case {
    proposal: Proposal,
    stack: Stack,
    policy: Policy,
    approvers: usize,
    needed: usize,
    cited_key: &'static str,
    neighbour_moved: bool,
    file_moved: bool,
    source_differs: bool,
    is_emergency: bool,
    rules_fail: bool,
}

impl Facts for Case {
    fn approvals(&self) -> Result<Tally> {
        let approvers = (0..self.approvers).map(|number| number.to_string()).collect();
        Ok(Tally { needed: self.needed, approvers, ..Tally::default() })
    }

    fn cited_key(&self) -> Result<Option<String>> {
        Ok(Some(self.cited_key.into()))
    }

    fn neighbours(&self) -> Result<()> {
        if self.neighbour_moved { Err(Error::stale("a neighbour has moved")) } else { Ok(()) }
    }

    fn files(&self) -> Result<()> {
        if self.file_moved { Err(Error::stale("a file has changed")) } else { Ok(()) }
    }

    fn source_differs(&self) -> Result<bool> {
        Ok(self.source_differs)
    }

    fn is_emergency(&self) -> Result<bool> {
        Ok(self.is_emergency)
    }

    fn verdicts(&self) -> Result<Vec<Verdict>> {
        let outcome = if self.rules_fail { Err(Error::new("it loops")) } else { Ok(Vec::new()) };
        Ok(vec![Verdict::new("web", "house", outcome)])
    }

    fn accepted(&self, _: Id) -> Result<Proposal> {
        Ok(self.proposal.clone())
    }
}

impl Case {
    fn new() -> Self {
        let proposal = json!({
            "format": 1, "root": ROOT, "stack": "web", "parent": null, "trust": ROOT, "receipt": null, "kind": "change",
            "intent": {"summary": "Because", "author": "alice", "medium": "yaml", "digest": ROOT}, "setup": {"folder": "web"},
            "outputs": {"token": {"after": {"$secret": "key:AAAA"}}},
        });
        let vault = Vault { key: "key".into(), wrapped: String::new() };
        Self {
            proposal: serde_json::from_value(proposal).unwrap(),
            stack: Stack::default(),
            policy: Policy { vaults: [("*".to_owned(), vault)].into(), ..Policy::default() },
            approvers: 1,
            needed: 1,
            cited_key: "key",
            neighbour_moved: false,
            file_moved: false,
            source_differs: false,
            is_emergency: false,
            rules_fail: false,
        }
    }

    fn under_old_trust(&mut self) -> &mut Self {
        self.proposal.trust = OTHER;
        self
    }

    fn with_forge(&mut self) -> &mut Self {
        self.policy.forges.insert("forge".into(), String::new());
        self
    }

    fn after_emergency(&mut self, lacking: usize) -> &mut Self {
        self.stack.emergencies.insert(OTHER, Emergency { lacking, ..Emergency::default() });
        self
    }

    /// The exit status of approve, check, accept and ship.
    fn statuses(&self) -> [u8; 4] {
        let chain = Chain::stack("web");
        let to = Destination {
            root: ROOT,
            trust: ROOT,
            chain: &chain,
            policy: &self.policy,
            stack: Some(&self.stack),
        };
        [Gate::Approve, Gate::Check, Gate::Accept, Gate::Ship].map(|gate| {
            proposal(gate, OWN, &self.proposal, to, self).map_or_else(|error| error.kind as u8, |()| 0)
        })
    }
}

#[test]
fn each_gate_refuses_what_it_must_and_nothing_else() {
    type Row = (&'static str, fn(&mut Case), [u8; 4]);
    let table: [Row; 24] = [
        ("a bound file has changed", |case| case.file_moved = true, [3, 3, 3, 3]),
        ("it disagrees with itself", |case| case.proposal.intent.cancel = true, [1, 1, 1, 1]),
        (
            "it disagrees with the record",
            |case| _ = case.stack.state.outputs.insert("token".into(), json!(1).into()),
            [1, 1, 1, 1],
        ),
        ("withdrawn", |case| _ = case.stack.state.withdrawn.insert(OWN), [1, 1, 1, 1]),
        ("sound", |_| (), [0, 0, 0, 0]),
        ("a rule denies", |case| case.rules_fail = true, [0, 1, 1, 1]),
        (
            "an emergency",
            |case| (case.is_emergency, case.rules_fail, case.approvers) = (true, true, 0),
            [0, 0, 0, 0],
        ),
        ("a stale emergency", |case| (case.is_emergency, case.file_moved) = (true, true), [3, 3, 3, 3]),
        ("after an open emergency", |case| _ = case.after_emergency(1), [0, 0, 0, 1]),
        ("after a countersigned one", |case| _ = case.after_emergency(0), [0, 0, 0, 0]),
        ("a second emergency", |case| case.after_emergency(1).is_emergency = true, [0, 0, 0, 0]),
        ("another ledger", |case| case.proposal.root = OTHER, [1, 1, 1, 1]),
        ("another stack", |case| case.proposal.stack = "db".into(), [1, 1, 1, 1]),
        (
            "overtaken",
            |case| {
                case.stack
                    .recent
                    .push(
                        ProposalLink::new(OTHER, "0".repeat(40).parse().unwrap(), &case.proposal),
                        News::of(&case.proposal),
                    )
                    .unwrap()
            },
            [3, 3, 3, 0],
        ),
        ("the record has moved", |case| case.stack.state.receipt = Some(OTHER), [3, 3, 3, 3]),
        ("a neighbour has moved", |case| case.neighbour_moved = true, [3, 3, 3, 3]),
        ("another source", |case| case.source_differs = true, [0, 1, 1, 0]),
        ("unapproved", |case| case.approvers = 0, [0, 1, 1, 0]),
        ("the button will do", |case| case.with_forge().approvers = 0, [0, 0, 1, 0]),
        ("the button will not do", |case| case.with_forge().needed = 2, [0, 1, 1, 0]),
        ("the threshold has risen", |case| case.under_old_trust().needed = 2, [0, 1, 1, 1]),
        ("the sealing key is replaced", |case| case.under_old_trust().cited_key = "old", [3, 3, 3, 3]),
        (
            "the replaced key sealed nothing",
            |case| {
                case.under_old_trust().cited_key = "old";
                case.proposal.outputs.clear();
            },
            [0, 0, 0, 0],
        ),
        (
            "it began before trust changed",
            |case| {
                (case.under_old_trust().cited_key, case.needed) = ("old", 2);
                case.stack.state.shipments.entry(OWN).or_default().began = true;
            },
            [0, 1, 1, 0],
        ),
    ];
    for (name, spoil, wanted) in table {
        let mut case = Case::new();
        spoil(&mut case);
        assert_eq!(case.statuses(), wanted, "{name}");
    }
}
