//! One instance of a managed resource, and what is to become of it.

use std::collections::{BTreeMap, BTreeSet};

use super::config::Config;
use super::expand::known;
use super::expose::{expose, is_lost};
use super::prior::{Arrival, PriorObject};
use super::schedule::BlockInstance;
use super::{Draft, FrameId, Origin, Role, Site, Walk};
use crate::error::{Error, Result};
use crate::expr::{self, Expr};
use crate::intent::Lifecycle;
use crate::record::{Action, Change, Object, Reason, Settings, Stored};
use crate::resolve::handover::Claim;
use crate::resolve::world::Stage;
use crate::resolve::{Bound, Plan};
use crate::schema::compare::{self, mask};
use crate::schema::protocol::Instance;
use crate::value::{Path, Step, Type, Value};

impl Walk<'_> {
    pub(super) async fn managed(
        &self,
        visited: BlockInstance<'_>,
        import: Option<&Value>,
    ) -> Result<(Value, Role)> {
        let BlockInstance { block, address, site, .. } = visited;
        if let Some(value) = self.settled(address) {
            self.bind(block, site, address).await?;
            return Ok((value, Role::Kept(BTreeMap::new())));
        }
        let lifecycle = &block.declared.lifecycle;
        self.moves.require_unmoved(address)?;
        let mut conditions = self.check_conditions(site, &lifecycle.preconditions, None)?;
        let mut config = match block.declared.is_draft {
            true => Box::pin(self.drafted(visited, import)).await?,
            false => self.config(visited, &self.schema(block)?.block)?,
        };
        for condition in &lifecycle.preconditions {
            config.trail.extend(self.evaluate(site, &condition.test, Stage::Proposing)?.1);
        }
        let bound = self.bind(block, site, address).await?;
        self.runtime.seen.borrow_mut().add(&config.value);
        let (existing, is_spared) = match self.spared(visited, &bound, &config.value).await? {
            Some(recorded) => (recorded, true),
            None => (self.prior_object(visited, &bound, import).await?, false),
        };
        let mut live = existing.live.clone();
        if matches!(existing.arrival, Arrival::Adopted | Arrival::Imported) {
            live.value = bound.protect_new(&live.value, &config.value);
        } else if !config.value.deep_marks().is_empty() {
            live.value = bound.protect(&live.value, &config.value, &live.value);
        }
        let mut change = self.arrival(visited, &bound, &existing, &live, &config)?;
        if let Some(id) = import.filter(|_| existing.arrival == Arrival::Imported) {
            change.import = Some(self.runtime.codec.encode_any(id, &address.to_string())?);
        }

        let is_adopting = self.inputs.adopted.is_some();
        let plan = match is_spared || is_adopting && !live.value.is_null() {
            true => quiet(live.value.clone()),
            false => self.plan(visited, &bound, &live, &config.value, &mut change, existing.tainted).await?,
        };
        let value = expose(address, &plan.planned.value);
        if is_adopting && (existing.arrival != Arrival::Adopted || live.value.is_null()) {
            return Ok((value, Role::Aside));
        }
        conditions.extend(self.check_conditions(site, &lifecycle.postconditions, Some(&value))?);

        let Some(action) = plan.action else {
            let leaves_nothing =
                conditions.is_empty() && change.settings_before.is_none() && change.object.is_none();
            if is_spared && leaves_nothing && self.settle(address, &config, &existing, &value) {
                return Ok((value, Role::Kept(BTreeMap::new())));
            }
            self.defer(site.frame, visited.node, address, conditions);
            return Ok((value, self.unchanged(change, &bound, &existing, &live.value, &config)?));
        };
        if is_lost(&config.lasting) {
            return Err(bound
                .error("it refers to a resource that does not exist yet, and that this proposal leaves out")
                .hint("name that resource with --target too"));
        }
        let deletes = action.destroys() && !lifecycle.forget;
        if deletes {
            self.require_unprotected(address, change.settings.prevent_destroy, "replace")?;
        }
        self.pin_live(&mut change, &bound, &existing, &live.value)?;
        let is_kept = |path: &&Path| {
            let [before, after] =
                [&live.value, &plan.planned.value].map(|value| value.at(&path.0).unwrap_or(Value::NULL));
            action == Action::Update && before.same(&after)
        };
        let kept: BTreeSet<Path> = change.volatile.iter().filter(is_kept).cloned().collect();
        let mut sent = Value::NULL;
        if deletes && !existing.tainted && !change.settings.create_before_destroy {
            change.provisioners = change.settings.on_destroy.clone();
        }
        if action != Action::Update {
            let after;
            (after, sent) = self.after_create(visited, &value, &mut config.trail)?;
            change.provisioners.extend(after);
        }
        let mut change = Change {
            action,
            after: bound.encode(&mask(&plan.planned.value, &kept))?,
            config: bound.encode(&config.lasting)?,
            forced_by: plan.forced_by,
            conditions: self
                .store_conditions(&[self.guards(visited), conditions].concat(), &address.to_string())?,
            awaits: self.addresses_of(&visited.above.postponed),
            ..change
        };
        self.memory.share(&mut change);
        self.pass.drafts.borrow_mut().push(Draft {
            change,
            config: config.lasting,
            sent,
            trail: config.trail,
        });
        Ok((value, Role::Changing { action, before: expose(address, &live.value) }))
    }

    fn settings(&self, visited: BlockInstance) -> Result<Settings> {
        let BlockInstance { block, address, site, above, .. } = visited;
        let lifecycle = &block.declared.lifecycle;
        let lookup =
            lifecycle.lookup.as_ref().map(|expr| self.evaluate(site, expr, Stage::Proposing)).transpose()?;
        let lookup = lookup.map(|(value, _)| value).filter(|value| !is_lost(value)).unwrap_or(Value::NULL);
        let drafted = self.runtime.drafted.borrow();
        let unwritten = drafted.get(address).into_iter().flat_map(|drafted| &drafted.ignored).map(Path::name);
        let (provisioners, module) =
            (&block.declared.provisioners, self.graph.units[self.frame(site.frame).unit].module);
        Ok(Settings {
            provider: self.provider_name(&self.provider_of(block, site)?),
            source: block.declared.place.file.to_string(),
            depends_on: self.addresses_of(&above.managed),
            prevent_destroy: self.is_protected(lifecycle, site.frame)?,
            create_before_destroy: block.create_before_destroy,
            retained: lifecycle.forget,
            ignore_changes: lifecycle.ignore_changes.iter().cloned().chain(unwritten).collect(),
            lookup: self.runtime.codec.encode_any(&lookup, &address.to_string())?,
            timeout_ms: lifecycle.timeout.map(|timeout| timeout.as_millis().try_into().unwrap_or(u64::MAX)),
            provisioned: provisioners.iter().any(|provisioner| !provisioner.on_destroy),
            on_destroy: self.before_delete(provisioners, module, address)?,
        })
    }

    /// What happens to the record before any provider applies anything.
    fn arrival(
        &self,
        visited: BlockInstance,
        bound: &Bound,
        existing: &PriorObject,
        live: &Instance,
        config: &Config,
    ) -> Result<Change> {
        let mut change = Change::new(visited.address.clone(), Action::Configure, self.settings(visited)?);
        if let Some(prior) = self.priors.get(visited.address) {
            let (before, now) = (&prior.resource.settings, &change.settings);
            // Neither is worth a proposal of its own.
            let is_alike =
                Settings { source: now.source.clone(), lookup: now.lookup.clone(), ..before.clone() } == *now;
            change.settings_before = (!is_alike).then(|| before.clone());
            change.moved_from = (prior.at != visited.address).then(|| prior.at.clone());
            change.object = existing.upgraded(bound, prior)?;
        }
        if let Some(Claim { from, record, place }) = self.inputs.arriving.get(visited.address) {
            if live.value.is_null() {
                let message =
                    format!("this stack's provider does not find the object of {}", from.counterpart());
                return Err(Error::new(message).at(place).hint(
                    "configure the provider as that stack does; if the object is gone, remove the move",
                ));
            }
            let is_lifted = record.settings.prevent_destroy && !change.settings.prevent_destroy;
            change.settings_before =
                is_lifted.then(|| Settings { prevent_destroy: true, ..change.settings.clone() });
            change.object = change.object.or_else(|| record.current.clone());
            change.taken_from = Some(from.clone());
        }
        match existing.arrival {
            Arrival::Recorded | Arrival::Converted if live.value.is_null() => {
                change.reason = Some(Reason::Gone)
            }
            Arrival::Adopted | Arrival::Converted if !live.value.is_null() => {
                // The record keeps a write-only attribute's expression, by which an export knows to mark it.
                let known = known_members(&config.value).map_children(|step, part| match &step {
                    Step::Name(name)
                        if bound.schema.block.members.get(name).is_some_and(|member| member.write_only) =>
                    {
                        config.lasting.get(name).clone()
                    }
                    _ => part.clone(),
                });
                change.object = Some(Object { tainted: existing.tainted, ..bound.record(live, &known)? });
            }
            _ => {}
        }
        Ok(change)
    }

    async fn plan(
        &self,
        visited: BlockInstance<'_>,
        bound: &Bound,
        live: &Instance,
        config: &Value,
        change: &mut Change,
        tainted: bool,
    ) -> Result<Plan> {
        let (address, ignore) = (visited.address, &change.settings.ignore_changes);
        if let Some(planned) = self.memory.quiet.borrow().get(address) {
            return Ok(quiet(planned.clone()));
        }
        if !self.memory.is_second && !self.was_validated(visited, bound, config) {
            bound.validate(config).await?;
        }
        if live.value.is_null() {
            return Ok(bound.plan(&Instance::NONE, config, ignore).await?);
        }
        let triggers = &visited.block.declared.lifecycle.replace_triggered_by;
        let triggered =
            triggers.iter().map(|trigger| self.is_triggered(visited, trigger)).collect::<Result<Vec<_>>>()?;
        change.reason = match () {
            () if tainted => Some(Reason::Tainted),
            () if self.inputs.outline.intent.replace.contains(address) => Some(Reason::Requested),
            () => triggered.contains(&true).then_some(Reason::Triggered),
        };
        if change.reason.is_some() {
            return Ok(Plan {
                action: Some(Action::Replace),
                ..bound.plan(&Instance::NONE, config, ignore).await?
            });
        }
        let plan = bound.plan(live, config, ignore).await?;
        if plan.action.is_none() {
            self.memory.quiet.borrow_mut().insert(address.clone(), plan.planned.value.clone());
        }
        Ok(plan)
    }

    /// Whether this very provider has applied this very configuration.
    fn was_validated(&self, visited: BlockInstance, bound: &Bound, config: &Value) -> bool {
        let Some(resource) = self.inputs.state.resources.get(visited.address) else { return false };
        let pin =
            self.inputs.state.setup.providers.get(&resource.settings.provider).map(|provider| &provider.pin);
        let recorded = resource.current.as_ref().and_then(|object| bound.decode(&object.config).ok());
        pin == Some(&*bound.pin) && recorded.is_some_and(|recorded| recorded.same(config))
    }

    pub(super) fn is_triggered(&self, visited: BlockInstance, trigger: &Expr) -> Result<bool> {
        let (after, trail) = self.evaluate(visited.site, trigger, Stage::Proposing)?;
        let mut earlier = self.scope(visited.site, Stage::Proposing);
        earlier.before = true;
        let differs = || !expr::evaluate(trigger, &earlier).is_ok_and(|before| before.same(&after));
        let is_touched =
            |role: &Role| matches!(role, Role::Changing { action: Action::Update | Action::Replace, .. });
        let mut resources =
            trail.iter().filter(|origin| matches!(origin, Origin::Resource { .. })).peekable();
        if resources.peek().is_none() {
            return Err(Error::new("`replace_triggered_by` takes only resources and their attributes")
                .at(&trigger.place));
        }
        Ok(resources.any(|origin| {
            self.members_of(origin).iter().any(|member| is_touched(&member.role))
                && (matches!(origin, Origin::Resource { path, .. } if path.0.is_empty()) || differs())
        }))
    }

    /// The block's `prevent_destroy` in one instance of its module.
    pub(super) fn is_protected(&self, lifecycle: &Lifecycle, frame: FrameId) -> Result<bool> {
        let Some(expr) = &lifecycle.prevent_destroy_if else { return Ok(lifecycle.prevent_destroy) };
        let flag = self.evaluate(&Site::of(frame), expr, Stage::Proposing)?.0;
        let flag = known("prevent_destroy", &flag, &Type::Bool).map_err(|error| error.at(&expr.place))?;
        match flag.marks().is_empty() {
            true => Ok(flag.as_bool() == Some(true)),
            false => Err(Error::new("`prevent_destroy` cannot be secret").at(&expr.place)),
        }
    }

    pub(super) fn require_unprotected(
        &self,
        address: &crate::value::Address,
        by_source: bool,
        verb: &str,
    ) -> Result<()> {
        let by_ledger = self.priors.get(address).is_some_and(|prior| prior.resource.settings.prevent_destroy);
        let hint = match (by_source, by_ledger) {
            (false, false) => return Ok(()),
            (true, _) => "to allow it, first ship a proposal that only sets `prevent_destroy` to false",
            (false, true) => {
                "the ledger still has it set: keep the block as it was, and first ship a proposal that only lifts it"
            }
        };
        Err(Error::new(format!("`prevent_destroy` protects it, and this would {verb} it")).hint(hint))
    }

    /// Sets what the change says of the object as it is now.
    pub(super) fn pin_live(
        &self,
        change: &mut Change,
        bound: &Bound,
        existing: &PriorObject,
        live: &Value,
    ) -> Result<()> {
        if !live.is_null() {
            change.volatile = self.volatile(change, bound);
            change.before = bound.encode(&mask(live, &change.volatile))?;
            change.drifted = drifted(existing, &change.volatile);
        }
        Ok(())
    }

    fn volatile(&self, change: &Change, bound: &Bound) -> BTreeSet<Path> {
        let has = |name: &str| bound.schema.block.members.contains_key(name);
        compare::volatile(&change.address, has, &change.settings.ignore_changes, &self.patterns)
    }

    /// Finishes a resource for which the provider has nothing to do, though the record may.
    fn unchanged(
        &self,
        mut change: Change,
        bound: &Bound,
        existing: &PriorObject,
        live: &Value,
        config: &Config,
    ) -> Result<Role> {
        let is_moved = change.moved_from.is_some() || change.taken_from.is_some();
        if !is_moved && matches!(existing.arrival, Arrival::Recorded) {
            let volatile = self.volatile(&change, bound);
            let drifted = drifted(existing, &volatile);
            let mut overlay = BTreeMap::new();
            if !drifted.is_empty() {
                let Stored(all) = bound.encode(&mask(live, &volatile))?;
                overlay
                    .extend(drifted.into_iter().map(|name| (name.clone(), Stored::from(all[&name].clone()))));
            }
            if change.settings_before.is_some() || change.object.is_some() {
                self.pass.drafts.borrow_mut().push(Draft::bare(change));
            }
            return Ok(Role::Kept(overlay));
        }
        change.action = if is_moved { Action::Move } else { Action::Import };
        self.pin_live(&mut change, bound, existing, live)?;
        change.after = change.before.clone();
        change.config = bound.encode(&known_members(&config.lasting))?;
        self.pass.drafts.borrow_mut().push(Draft::bare(change));
        Ok(Role::Aside)
    }
}

/// The known members of a configuration, since a record takes nothing that is still computed.
fn known_members(config: &Value) -> Value {
    config.map_children(|_, part| if part.has_unknown() { Value::NULL } else { part.clone() })
}

fn quiet(value: Value) -> Plan {
    Plan {
        action: None,
        planned: Instance { value, ..Instance::NONE },
        config: Value::NULL,
        forced_by: BTreeSet::new(),
    }
}

fn drifted(existing: &PriorObject, volatile: &BTreeSet<Path>) -> BTreeSet<String> {
    let paths = compare::moved(&existing.recorded.value, &existing.live.value, volatile);
    paths.iter().filter_map(Path::attribute).map(str::to_owned).collect()
}
