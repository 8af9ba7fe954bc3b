//! `set_semconv_span_name`: the name that the semantic conventions give an HTTP, RPC, database or messaging span.

use pipespan_core::{
    attributes::{Attributes, value_of},
    proto::{Span, SpanKind},
    text::of_value,
};

use super::{Arguments, Edit, Function, Kind::Word, editor};
use crate::{
    Level,
    error::{ENTRY, Outcome, ensure},
};

pub(super) static ALL: &[Function] = &[editor(
    "set_semconv_span_name",
    &[("semconv_version", Word), ("original_span_name_attribute?", Word)],
    rename,
)
.checked(check)
.only(Level::Span)];

fn check(a: Arguments<'_>) -> Outcome<()> {
    let version: Option<Vec<u32>> =
        a.text(0)?.trim_start_matches('v').split('.').map(|it| it.parse().ok()).collect();
    let is_known = matches!(version.as_deref(), Some([1, 37..=43] | [1, 37..43, _] | [1, 43, 0]));
    ensure(is_known, "the version must be from 1.37.0 to 1.43.0")?;
    ensure(!a.has(1) || !a.text(1)?.is_empty(), "the attribute's name is empty")
}

fn rename(e: &mut Edit<'_, '_>) -> Outcome<()> {
    let key = e.or(1, "")?.text()?;
    let Some(span) = e.frame.span.as_deref_mut() else { return Ok(()) };
    let Some(name) = Facts(span).name().filter(|name| *name != span.name) else { return Ok(()) };
    e.frame.scratch.grow(0, name.len() + key.len() + ENTRY)?;
    let original = std::mem::replace(&mut span.name, name);
    if !key.is_empty() {
        span.attributes.set(&key, original);
    }
    Ok(())
}

struct Facts<'a>(&'a Span);

/// Both with `between`, or the one that there is.
fn joined(first: Option<String>, between: &str, second: Option<String>) -> Option<String> {
    first.into_iter().chain(second).reduce(|first, second| first + between + &second)
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

impl Facts<'_> {
    fn name(&self) -> Option<String> {
        let candidates = match self.0.kind() {
            SpanKind::Server => [self.http("http.route"), self.rpc(), None, self.messaging()],
            SpanKind::Client => [self.http("url.template"), self.rpc(), self.database(), self.messaging()],
            SpanKind::Producer | SpanKind::Consumer => [None, None, None, self.messaging()],
            _ => return None,
        };
        candidates.into_iter().find_map(filled)
    }

    /// The text of the first of these attributes that is there.
    fn first(&self, keys: &[&str]) -> Option<String> {
        keys.iter().find_map(|key| self.0.attributes.entry(key)).map(|pair| of_value(value_of(pair)).into())
    }

    fn server(&self) -> Option<String> {
        joined(Some(self.first(&["server.address"])?), ":", self.first(&["server.port"]))
    }

    fn http(&self, template: &str) -> Option<String> {
        joined(Some(self.first(&["http.request.method", "http.method"])?), " ", self.first(&[template]))
    }

    fn rpc(&self) -> Option<String> {
        let system = self.first(&["rpc.system.name", "rpc.system"])?;
        let service = self.first(&["rpc.service", "rpc.grpc.service"]);
        let method = self.first(&["rpc.method", "rpc.grpc.method"]).or(service.as_ref().map(|_| "*".into()));
        joined(service, "/", method).or(Some(system))
    }

    fn database(&self) -> Option<String> {
        let system = self.first(&["db.system.name", "db.system"])?;
        let object = self.first(&["db.collection.name", "db.stored_procedure.name"]);
        let target =
            joined(filled(self.first(&["db.namespace", "db.name"])), ".", object).or_else(|| self.server());
        let operation = filled(self.first(&["db.operation.name", "db.operation"]));
        self.first(&["db.query.summary"]).or(joined(operation, " ", filled(target))).or(Some(system))
    }

    fn messaging(&self) -> Option<String> {
        let system = self.first(&["messaging.system"])?;
        let is = |kind: &&str| self.0.attributes.flag(&format!("messaging.destination.{kind}"));
        let names = ["messaging.destination.template", "messaging.destination.name", "messaging.destination"];
        let unnamed = ["temporary", "anonymous"].into_iter().find(is).map(|kind| format!("({kind})"));
        let destination = unnamed.or_else(|| self.first(&names)).or_else(|| self.server());
        joined(self.first(&["messaging.operation.name", "messaging.operation"]), " ", filled(destination))
            .or(Some(system))
    }
}
