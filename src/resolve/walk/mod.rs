//! One resolution: every node of the graph, each after what it needs.

mod assemble;
mod checks;
mod config;
mod data;
mod drafts;
mod expand;
mod expose;
mod instances;
mod managed;
mod moved_in;
mod names;
mod orphans;
mod portable;
mod prior;
mod providers;
mod provisioners;
mod schedule;
mod scope;
mod secrecy;
mod spare;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::bound::schema_of;
use super::graph::{Block, Graph, NodeId, UnitId};
use super::live::Slot;
use super::moves::{Moves, PriorRecord};
use super::selection::Selection;
use super::validate::Catalog;
use super::world::Stage;
use super::{AdoptedObject, Inputs, Live, Neighbour, PARALLELISM, Runtime};
use crate::error::{Error, Result};
use crate::intent::remote_state;
use crate::record::{Action, Change, Intent, Proposal, Setup, Stored};
use crate::schema::Schema;
use crate::value::{Address, Key, Mode, ModulePath, Path, Pattern, Value};
use checks::{Deferred, Guard};
use instances::ProviderId;
use prior::PriorObject;
use providers::Access;
use schedule::Upstream;

type FrameId = usize;
type Table<K, V> = RefCell<HashMap<K, V>>;

pub(super) struct Walk<'a> {
    inputs: &'a Inputs<'a>,
    graph: &'a Graph<'a>,
    catalog: &'a Catalog,
    runtime: &'a Rc<Runtime>,
    moves: &'a Moves<'a>,
    priors: BTreeMap<Address, PriorRecord<'a>>,
    adopted: BTreeMap<Address, &'a AdoptedObject>,
    selection: Selection<'a>,
    patterns: Vec<Pattern>,
    /// The recorded setup, with the binaries that the source asks for now.
    earlier: Setup,
    recorded: OnceCell<Result<Live>>,
    permits: Semaphore,
    memory: Memory,
    pass: Pass,
}

/// What the two passes share, so that live state is read once and both see the same.
#[derive(Default)]
struct Memory {
    /// The objects that have been read, by address and deposed key.
    prior_objects: Table<(Address, Option<String>), Rc<PriorObject>>,
    sources: Table<Address, Value>,
    /// What was planned for each resource that has nothing to do.
    quiet: Table<Address, Value>,
    /// Each change's `before`, `after` and `config`, as the first pass stored them.
    stored: Table<Address, [Stored; 3]>,
    neighbours: Table<String, Rc<Neighbour>>,
    spared: spare::Spared,
    is_second: bool,
}

impl Memory {
    /// Has a change share its values with the earlier pass's, if they are equal, since they take most of its room.
    fn share(&self, change: &mut Change) {
        let Change { address, before, after, config, .. } = change;
        let (own, mut stored) = ([before, after, config], self.stored.borrow_mut());
        let earlier =
            stored.entry(address.clone()).or_insert_with(|| own.each_ref().map(|each| Stored::clone(each)));
        for (own, earlier) in own.into_iter().zip(earlier).filter(|(own, earlier)| own == earlier) {
            own.clone_from(earlier);
        }
    }
}

#[derive(Default)]
struct Pass {
    frames: RefCell<Vec<Rc<Frame>>>,
    frames_of: Table<UnitId, Vec<FrameId>>,
    children: Table<(FrameId, UnitId), Rc<BTreeMap<Key, FrameId>>>,
    /// The values of variables, locals and outputs, and for a resource or a call, of what repeats it.
    names: Table<(FrameId, NodeId, Stage), (Value, Trail)>,
    groups: Table<(FrameId, NodeId), Rc<Group>>,
    members: RefCell<BTreeMap<Address, Rc<Member>>>,
    instances: Cell<usize>,
    splats: crate::expr::Splats,
    upstream: Table<NodeId, Rc<Upstream>>,
    providers: RefCell<BTreeMap<ProviderId, Slot<Result<Access>>>>,
    drafts: RefCell<Vec<Draft>>,
    /// The conditions that wait for ship and belong to no change.
    guards: RefCell<BTreeMap<NodeId, Vec<Guard>>>,
    /// The outputs that were read, by neighbour.
    neighbours: RefCell<BTreeMap<String, BTreeSet<String>>>,
    /// The configurations whose write-only attributes are read afresh at each run.
    afresh: RefCell<Vec<Value>>,
    /// What went into secret attributes and outputs.
    secret: RefCell<Trail>,
    /// What went into providers' configurations.
    feeding: RefCell<Trail>,
}

/// One instance of a module.
struct Frame {
    unit: UnitId,
    path: ModulePath,
    /// Where the module's arguments are evaluated.
    caller: Option<Site>,
}

/// Where an expression is evaluated: in which module instance, and for which repetition.
#[derive(Clone, Default)]
struct Site {
    frame: FrameId,
    key: Key,
    /// The value of `each.value`.
    value: Option<Value>,
    /// The resource or call of this frame whose `count` or `for_each` gave the key.
    origin: Option<NodeId>,
}

/// The instances of one block in one frame.
struct Group {
    members: BTreeMap<Key, Rc<Member>>,
    whole: OnceCell<Value>,
}

struct Member {
    address: Address,
    node: NodeId,
    site: Site,
    /// The value that references to the instance see.
    value: Value,
    role: Role,
}

enum Role {
    /// Nothing needs to pin the instance: it is left out, or is pinned by its own change to the record.
    Aside,
    /// The instance is unchanged, and has drifted in these attributes.
    Kept(BTreeMap<String, Stored>),
    Changing {
        action: Action,
        before: Value,
    },
    /// A data source that has been read, whose `result` still has its seals.
    Read {
        config: Value,
        trail: Trail,
        result: Value,
    },
    /// A `terraform_remote_state` that reads this stack. Its outputs are looked up where they are used.
    MovedIn(String),
    Postponed {
        config: Value,
        trail: Trail,
        conditions: Vec<Deferred>,
    },
}

/// What an evaluation read, from which the pins are found.
type Trail = BTreeSet<Origin>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Name(FrameId, NodeId),
    /// One instance of a resource, or with no key, every instance.
    Resource {
        frame: FrameId,
        node: NodeId,
        key: Option<Key>,
        path: Path,
    },
}

/// A change that still lacks what only the whole walk can tell.
struct Draft {
    change: Change,
    /// The configuration to send, which is null unless a provider is to apply the change.
    config: Value,
    /// The settings with which its provisioners name the files that they send.
    sent: Value,
    trail: Trail,
}

impl Draft {
    fn bare(change: Change) -> Self {
        Self { change, config: Value::NULL, sent: Value::NULL, trail: Trail::new() }
    }
}

impl Group {
    /// Whether any instance reads a stack in place of a backend.
    fn has_moved_in(&self) -> bool {
        let mut states =
            self.members.values().take_while(|member| member.address.type_name == remote_state::TYPE);
        states.any(|member| matches!(member.role, Role::MovedIn(_)))
    }
}

impl Site {
    fn of(frame: FrameId) -> Self {
        Self { frame, ..Self::default() }
    }
}

impl<'a> Walk<'a> {
    pub fn new(
        inputs: &'a Inputs<'a>,
        graph: &'a Graph<'a>,
        catalog: &'a Catalog,
        runtime: &'a Rc<Runtime>,
        moves: &'a Moves<'a>,
    ) -> Result<Self> {
        let (mut priors, warnings) = moves.arrange(&inputs.state.resources)?;
        let Intent { targets, excludes, .. } = &inputs.outline.intent;
        for (at, claim) in &inputs.arriving {
            if !targets.is_empty() || !excludes.is_empty() {
                return Err(
                    Error::new("a move between stacks cannot go with --target or --exclude").at(&claim.place)
                );
            }
            priors.insert(at.clone(), PriorRecord { at, resource: &claim.record });
        }
        warnings.into_iter().for_each(|warning| runtime.warn(warning));
        let objects = inputs.adopted.iter().flat_map(|adopted| &adopted.objects);
        let adopted = objects.map(|(address, object)| Ok((moves.destination(address)?.0, object)));
        let volatile = inputs.source.volatile.iter();
        let patterns = volatile.map(|(text, place)| text.parse().map_err(|error: Error| error.at(place)));
        if graph.blocks().any(|(_, block)| block.address.mode == Mode::Data) {
            for (address, resource) in priors.values().map(|prior| (prior.at, prior.resource)) {
                resource.current.iter().for_each(|object| runtime.hold(address, &object.values));
            }
        }
        let mut earlier = inputs.state.setup.clone();
        let configured = earlier.providers.values_mut().map(|provider| &mut provider.pin);
        for pin in configured.chain(earlier.functions.values_mut()) {
            *pin = inputs.pins.get(&pin.source).unwrap_or(pin).clone();
        }
        let neighbours = inputs.neighbours.iter().map(|(name, one)| (name.clone(), Rc::new(one.clone())));
        Ok(Self {
            selection: Selection::new(graph, &inputs.outline.intent, &priors)?,
            adopted: adopted.collect::<Result<_>>()?,
            patterns: patterns.collect::<Result<_>>()?,
            recorded: OnceCell::new(),
            permits: Semaphore::new(PARALLELISM),
            memory: Memory { neighbours: RefCell::new(neighbours.collect()), ..Memory::default() },
            pass: Pass::default(),
            inputs,
            graph,
            catalog,
            runtime,
            moves,
            priors,
            earlier,
        })
    }

    /// Makes the proposal, or gives None if there is nothing to do. A second call reads no live state, and
    /// plans each change again.
    pub async fn resolve(&mut self) -> Result<Option<Proposal>> {
        loop {
            self.add_frame(Frame { unit: 0, path: ModulePath::default(), caller: None });
            self.visit_all().await?;
            self.require_matches()?;
            self.visit_orphans().await?;
            self.require_whole_moves()?;
            if !self.memory.is_second {
                self.warn_of_refusals().await;
            }
            self.carry_neighbours();
            let feeding = self.spares().then(|| self.reached(self.pass.feeding.borrow().clone()).into_keys());
            let mut proposal = self.assemble()?;
            let is_final = match feeding {
                Some(feeding) => self.confirm(proposal.as_ref(), feeding.collect()).await?,
                None => true,
            };
            self.pass = Pass::default();
            if is_final {
                self.memory.is_second = true;
                self.runtime.unread.set(self.unread());
                proposal
                    .iter_mut()
                    .for_each(|made| made.intent.unread = self.spares().then(|| self.unread()));
                return Ok(proposal);
            }
        }
    }

    fn add_frame(&self, frame: Frame) -> FrameId {
        let mut frames = self.pass.frames.borrow_mut();
        self.pass.frames_of.borrow_mut().entry(frame.unit).or_default().push(frames.len());
        frames.push(Rc::new(frame));
        frames.len() - 1
    }

    fn frame(&self, id: FrameId) -> Rc<Frame> {
        self.pass.frames.borrow()[id].clone()
    }

    /// The instances of the module that a node is in.
    fn frames_around(&self, node: NodeId) -> Vec<FrameId> {
        self.pass.frames_of.borrow().get(&self.graph.nodes[node].unit).cloned().unwrap_or_default()
    }

    fn schema(&self, block: &Block) -> Result<Arc<Schema>> {
        let (pin, schemas) = &self.catalog[block.slot];
        schema_of(&**schemas, pin, &block.address)
    }

    fn addresses_of(&self, nodes: &BTreeSet<NodeId>) -> BTreeSet<Address> {
        nodes.iter().filter_map(|node| Some(self.graph.block(*node)?.address.clone())).collect()
    }

    fn members_of(&self, origin: &Origin) -> Vec<Rc<Member>> {
        let Origin::Resource { frame, node, key, .. } = origin else { return Vec::new() };
        let Some(group) = self.pass.groups.borrow().get(&(*frame, *node)).cloned() else { return Vec::new() };
        match key {
            Some(key) => Vec::from_iter(group.members.get(key).cloned()),
            None => group.members.values().cloned().collect(),
        }
    }

    /// Fails unless whatever was named from outside the source turned out to be one of its instances.
    fn require_matches(&self) -> Result<()> {
        let members = self.pass.members.borrow();
        let stranger = |address: &Address, message: &str| {
            let declared = members.keys().map(Address::to_string);
            (!members.contains_key(address))
                .then(|| Error::new(message).about(address).suggest(&address.to_string(), declared))
        };
        let replaced = self.inputs.outline.intent.replace.iter();
        let replaced =
            replaced.filter_map(|address| stranger(address, "--replace names no instance that is resolved"));
        let adopted = self.adopted.keys().filter_map(|address| {
            let error = stranger(address, "it is in the state, and the source does not declare it")?;
            Some(error.hint("apply the source with the tool that wrote the state, then import again"))
        });
        Error::gather(replaced.chain(adopted))
    }
}
