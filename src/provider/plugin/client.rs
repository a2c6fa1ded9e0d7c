//! Each operation of [`Provider`] as a request and its reply.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value as Json;

use super::catalog::Shape;
use super::lease::Lease;
use super::wire::{self, DynamicValue, Method};
use super::{Catalog, Connection};
use crate::error::{Error, Result};
use crate::provider::reactor;
use crate::provider::source::Source;
use crate::schema::Schemas;
use crate::schema::protocol::*;
use crate::value::{Mode, Type, Value};

/// The version that we claim, which is the one that OpenTofu sends. Providers turn features on by it.
const TERRAFORM_VERSION: &str = "1.13.0";
const CAPABILITIES: Option<wire::ClientCapabilities> =
    Some(wire::ClientCapabilities { write_only_attributes_allowed: true });

pub struct Client {
    connection: Arc<Connection>,
    catalog: Rc<Catalog>,
    /// The open ephemeral resources. The private bytes of an [`Opened`] are its index here, since renewals
    /// change the real ones.
    leases: RefCell<Vec<Option<Lease>>>,
}

/// Ends an operation whose request cannot be made. Nothing was sent, so it is a refusal, not a loss.
macro_rules! or_refuse {
    ($result:expr, $nothing:expr) => {
        match $result {
            Ok(made) => made,
            Err(error) => return Ok(answer($nothing, vec![wire::Diagnostic::error(error)], None)),
        }
    };
}

fn answer<T>(value: T, mut diagnostics: Vec<wire::Diagnostic>, deferred: Option<wire::Empty>) -> Answer<T> {
    diagnostics
        .extend(deferred.map(|_| wire::Diagnostic::error("the provider put this off until a later run")));
    Answer { value, diagnostics: diagnostics.into_iter().map(Into::into).collect() }
}

/// Whether an identity has any part. A create that fails may return one of nulls, and a provider that is
/// given that back refuses every read as a change of identity.
fn names_something(identity: &Value) -> bool {
    identity.is_unknown() || identity.children().any(|part| !part.is_blank())
}

impl Shape {
    fn encode(&self, value: &Value) -> Result<Option<DynamicValue>> {
        DynamicValue::of(value, &self.ty)
    }

    fn encode_identity(&self, identity: Option<&Value>) -> Result<Option<wire::Identity>> {
        let both = identity.filter(|identity| names_something(identity)).zip(self.identity.as_ref());
        both.map(|(identity, ty)| Ok(wire::Identity { data: DynamicValue::of(identity, ty)? })).transpose()
    }
}

impl Client {
    pub fn new(connection: Arc<Connection>, catalog: Rc<Catalog>) -> Self {
        Self { connection, catalog, leases: RefCell::default() }
    }

    /// A type's shape, and the request that `make` makes with it.
    fn request<R>(
        &self,
        mode: Mode,
        name: &str,
        make: impl FnOnce(&Shape) -> Result<R>,
    ) -> Result<(Arc<Shape>, R)> {
        let shape = self.catalog.shape(mode, name)?;
        let shape = shape.ok_or_else(|| Error::new(format!("the provider has no type {name}")))?;
        let request = make(&shape)?;
        Ok((shape, request))
    }

    fn config_request(
        &self,
        mode: Mode,
        name: &str,
        config: &Value,
    ) -> Result<(Arc<Shape>, wire::ConfigRequest)> {
        self.request(mode, name, |shape| {
            Ok(wire::ConfigRequest {
                type_name: name.into(),
                config: shape.encode(config)?,
                capabilities: CAPABILITIES,
            })
        })
    }

    fn upgrade_request(
        &self,
        name: &str,
        version: i64,
        json: &Json,
    ) -> Result<(Arc<Shape>, wire::UpgradeRequest)> {
        self.request(Mode::Managed, name, |_| {
            Ok(wire::UpgradeRequest { type_name: name.into(), version, raw: raw(json) })
        })
    }

    fn meta(&self) -> Option<DynamicValue> {
        self.catalog.takes_meta().then(|| DynamicValue::of(&Value::NULL, &Type::Dynamic).ok().flatten())?
    }

    fn decode(&self, value: Option<DynamicValue>, ty: &Type) -> Result<Value, Lost> {
        DynamicValue::read(value, ty)
            .map_err(|error| self.connection.lost(format!("its reply makes no sense: {error}")))
    }

    fn decode_identity(
        &self,
        shape: &Shape,
        identity: Option<wire::Identity>,
    ) -> Result<Option<Value>, Lost> {
        let decoded =
            identity.zip(shape.identity.as_ref()).map(|(identity, ty)| self.decode(identity.data, ty));
        Ok(decoded.transpose()?.filter(names_something))
    }

    fn instance(
        &self,
        shape: &Shape,
        state: Option<DynamicValue>,
        private: Vec<u8>,
        identity: Option<wire::Identity>,
    ) -> Result<Instance, Lost> {
        Ok(Instance {
            value: self.decode(state, &shape.ty)?,
            private,
            identity: self.decode_identity(shape, identity)?,
        })
    }

    fn call_request(&self, name: &str, arguments: &[Value]) -> Result<(Type, wire::CallRequest)> {
        let function = self.catalog.function(name)?;
        let function = function.ok_or_else(|| Error::new(format!("the provider has no function {name}")))?;
        let encode = |(index, argument): (usize, &Value)| {
            let parameter = function.parameters.get(index).or(function.variadic.as_ref());
            let parameter = parameter.ok_or_else(|| Error::new(format!("too many arguments for {name}")))?;
            Ok(DynamicValue::of(argument, &parameter.ty)?.unwrap_or_default())
        };
        let arguments = arguments.iter().enumerate().map(encode).collect::<Result<_>>()?;
        Ok((function.returns.clone(), wire::CallRequest { name: name.into(), arguments }))
    }
}

fn raw(json: &Json) -> Option<wire::RawState> {
    Some(wire::RawState { json: json.to_string().into_bytes() })
}

#[async_trait(?Send)]
impl Provider for Client {
    async fn configure(&self, config: &Value) -> Reply<()> {
        let config =
            or_refuse!(self.catalog.provider().and_then(|s| DynamicValue::of(config, &s.block.ty())), ());
        let request = wire::ValidateProviderRequest { config: config.clone() };
        let wire::ValueResponse { mut diagnostics, .. } =
            self.connection.call(Method::ValidateProvider, request).await?;
        if !diagnostics.iter().any(wire::Diagnostic::is_error) {
            let terraform_version = TERRAFORM_VERSION.into();
            let request = wire::ConfigureRequest { terraform_version, config, capabilities: CAPABILITIES };
            let reply: wire::Diagnostics = self.connection.call(Method::Configure, request).await?;
            diagnostics.extend(reply.diagnostics);
        }
        Ok(answer((), diagnostics, None))
    }

    async fn validate(&self, mode: Mode, type_name: &str, config: &Value) -> Reply<()> {
        let (_, request) = or_refuse!(self.config_request(mode, type_name, config), ());
        let method = match mode {
            Mode::Managed => Method::ValidateResource,
            Mode::Data => Method::ValidateData,
            Mode::Ephemeral => Method::ValidateEphemeral,
        };
        let reply: wire::Diagnostics = self.connection.call(method, request).await?;
        Ok(answer((), reply.diagnostics, None))
    }

    async fn upgrade(&self, type_name: &str, version: i64, state: &Json) -> Reply<Value> {
        let (shape, request) = or_refuse!(self.upgrade_request(type_name, version, state), Value::NULL);
        let reply: wire::ValueResponse = self.connection.call(Method::Upgrade, request).await?;
        Ok(answer(self.decode(reply.value, &shape.ty)?, reply.diagnostics, None))
    }

    async fn upgrade_identity(&self, type_name: &str, version: i64, identity: &Json) -> Reply<Value> {
        let (shape, request) = or_refuse!(self.upgrade_request(type_name, version, identity), Value::NULL);
        let reply: wire::UpgradeIdentityResponse =
            self.connection.call(Method::UpgradeIdentity, request).await?;
        Ok(answer(
            self.decode_identity(&shape, reply.identity)?.unwrap_or(Value::NULL),
            reply.diagnostics,
            None,
        ))
    }

    async fn read(&self, type_name: &str, current: &Instance) -> Reply<Instance> {
        let request = self.request(Mode::Managed, type_name, |shape| {
            Ok(wire::ReadRequest {
                type_name: type_name.into(),
                state: shape.encode(&current.value)?,
                private: current.private.clone(),
                provider_meta: self.meta(),
                capabilities: CAPABILITIES,
                identity: shape.encode_identity(current.identity.as_ref())?,
            })
        });
        let (shape, request) = or_refuse!(request, Instance::NONE);
        let reply: wire::ReadResponse = self.connection.call(Method::Read, request).await?;
        let instance = self.instance(&shape, reply.state, reply.private, reply.identity)?;
        Ok(answer(instance, reply.diagnostics, reply.deferred))
    }

    async fn plan(
        &self,
        type_name: &str,
        prior: &Instance,
        proposed: &Value,
        config: &Value,
    ) -> Reply<Planned> {
        let nothing = |private| Planned {
            instance: Instance { private, ..Instance::NONE },
            requires_replace: Vec::new(),
            legacy: false,
        };
        if proposed.is_null() && !self.catalog.capabilities().plan_destroy {
            return Ok(answer(nothing(prior.private.clone()), Vec::new(), None));
        }
        let request = self.request(Mode::Managed, type_name, |shape| {
            Ok(wire::PlanRequest {
                type_name: type_name.into(),
                prior: shape.encode(&prior.value)?,
                proposed: shape.encode(proposed)?,
                config: shape.encode(config)?,
                private: prior.private.clone(),
                provider_meta: self.meta(),
                capabilities: CAPABILITIES,
                identity: shape.encode_identity(prior.identity.as_ref())?,
            })
        });
        let (shape, request) = or_refuse!(request, nothing(Vec::new()));
        let reply: wire::PlanResponse = self.connection.call(Method::Plan, request).await?;
        let planned = Planned {
            instance: self.instance(&shape, reply.state, reply.private, reply.identity)?,
            requires_replace: reply.requires_replace.into_iter().map(Into::into).collect(),
            legacy: reply.legacy,
        };
        Ok(answer(planned, reply.diagnostics, reply.deferred))
    }

    async fn apply(
        &self,
        type_name: &str,
        prior: &Value,
        planned: &Instance,
        config: &Value,
    ) -> Reply<Applied> {
        let request = self.request(Mode::Managed, type_name, |shape| {
            Ok(wire::ApplyRequest {
                type_name: type_name.into(),
                prior: shape.encode(prior)?,
                planned: shape.encode(&planned.value)?,
                config: shape.encode(config)?,
                private: planned.private.clone(),
                provider_meta: self.meta(),
                identity: shape.encode_identity(planned.identity.as_ref())?,
            })
        });
        let (shape, request) = or_refuse!(request, Applied { instance: Instance::NONE, legacy: false });
        let reply: wire::ApplyResponse = self.connection.call(Method::Apply, request).await?;
        let instance = self.instance(&shape, reply.state, reply.private, reply.identity)?;
        Ok(answer(Applied { instance, legacy: reply.legacy }, reply.diagnostics, None))
    }

    async fn import(&self, type_name: &str, key: &ImportKey) -> Reply<Vec<Instance>> {
        let request = self.request(Mode::Managed, type_name, |shape| {
            let (id, identity) = match key {
                ImportKey::Id(id) => (id.clone(), None),
                ImportKey::Identity(_) if shape.identity.is_none() => {
                    return Err(Error::new(format!("{type_name} has no identity: import it by id")));
                }
                ImportKey::Identity(identity) => (String::new(), shape.encode_identity(Some(identity))?),
            };
            Ok(wire::ImportRequest { type_name: type_name.into(), id, identity, capabilities: CAPABILITIES })
        });
        let (shape, request) = or_refuse!(request, Vec::new());
        let reply: wire::ImportResponse = self.connection.call(Method::Import, request).await?;
        let stubs = reply.resources.into_iter().filter(|stub| stub.type_name == type_name);
        let stubs = stubs.map(|stub| self.instance(&shape, stub.state, stub.private, stub.identity));
        Ok(answer(stubs.collect::<Result<_, _>>()?, reply.diagnostics, reply.deferred))
    }

    async fn move_state(&self, type_name: &str, from: &Foreign) -> Reply<Instance> {
        let request = self.request(Mode::Managed, type_name, |_| {
            if !self.catalog.capabilities().move_resource_state {
                return Err(Error::new(format!(
                    "the provider cannot turn a {} into a {type_name}",
                    from.type_name
                )));
            }
            Ok(wire::MoveRequest {
                // Providers recognise each other by the names that Terraform gives them.
                source_provider: from.provider_source.parse::<Source>()?.address(Source::TERRAFORM_HOST),
                source_type_name: from.type_name.clone(),
                source_schema_version: from.schema_version,
                source_state: raw(&from.state),
                target_type_name: type_name.into(),
                source_private: from.private.clone(),
            })
        });
        let (shape, request) = or_refuse!(request, Instance::NONE);
        let reply: wire::MoveResponse = self.connection.call(Method::Move, request).await?;
        Ok(answer(
            self.instance(&shape, reply.state, reply.private, reply.identity)?,
            reply.diagnostics,
            None,
        ))
    }

    async fn read_data(&self, type_name: &str, config: &Value) -> Reply<Value> {
        let (shape, request) = or_refuse!(self.config_request(Mode::Data, type_name, config), Value::NULL);
        let wire::ConfigRequest { type_name, config, capabilities } = request;
        let request = wire::ReadDataRequest { type_name, config, capabilities, provider_meta: self.meta() };
        let reply: wire::ValueResponse = self.connection.call(Method::ReadData, request).await?;
        Ok(answer(self.decode(reply.value, &shape.ty)?, reply.diagnostics, reply.deferred))
    }

    async fn open(&self, type_name: &str, config: &Value) -> Reply<Opened> {
        let nothing = Opened { value: Value::NULL, private: Vec::new() };
        let (shape, request) = or_refuse!(self.config_request(Mode::Ephemeral, type_name, config), nothing);
        let reply: wire::OpenResponse = self.connection.call(Method::Open, request).await?;
        let mut leases = self.leases.borrow_mut();
        let private = leases.len().to_le_bytes().to_vec();
        leases.push(Some(Lease::new(&self.connection, type_name, reply.private, reply.renew_at)));
        Ok(answer(
            Opened { value: self.decode(reply.result, &shape.ty)?, private },
            reply.diagnostics,
            reply.deferred,
        ))
    }

    async fn close(&self, type_name: &str, opened: &Opened) -> Reply<()> {
        let place = opened.private.as_slice().try_into().map(usize::from_le_bytes).ok();
        let lease = place.and_then(|place| self.leases.borrow_mut().get_mut(place)?.take());
        let (private, mut diagnostics) = or_refuse!(lease.ok_or("it is not open"), ()).end();
        let request = wire::LeaseRequest { type_name: type_name.into(), private };
        let reply: wire::Diagnostics = self.connection.call(Method::Close, request).await?;
        diagnostics.extend(reply.diagnostics);
        Ok(answer((), diagnostics, None))
    }

    fn call(&self, function: &str, arguments: &[Value]) -> Reply<Value> {
        let (returns, request) = or_refuse!(self.call_request(function, arguments), Value::NULL);
        let reply = reactor::block_on(self.connection.call::<wire::CallResponse>(Method::Call, request));
        let reply = reply.map_err(|error| self.connection.lost(error.to_string()))??;
        let diagnostics = reply.error.into_iter().map(|error| wire::Diagnostic::error(error.text)).collect();
        Ok(answer(self.decode(reply.result, &returns)?, diagnostics, None))
    }

    async fn stop(&self) -> Reply<()> {
        self.connection.retire();
        let wire::Failure { text } = self.connection.call(Method::Stop, wire::Empty {}).await?;
        let diagnostics = (!text.is_empty()).then(|| wire::Diagnostic::error(text));
        Ok(answer((), diagnostics.into_iter().collect(), None))
    }

    fn is_usable(&self) -> bool {
        self.connection.is_usable()
    }
}
