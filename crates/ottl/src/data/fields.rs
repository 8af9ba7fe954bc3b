//! The paths of each context.

use indexmap::IndexMap;
use pipespan_core::{
    proto::{AnyValue, Event, InstrumentationScope, KeyValue, LogRecord, Resource, Span, Status},
    text::of_value,
};

use super::{
    Frame, Scratch,
    codecs::{Codec, Hex, Id, Kind, Parts, Plain, Time},
    frame::Part,
    metric_fields::{METRIC, POINT},
};
use crate::{
    Level,
    error::{Fault, MAX_NESTING, Outcome},
    value::{Val, any_text, map_of},
};

pub(crate) struct Field {
    pub(crate) name: &'static str,
    /// `None` reads as nil.
    pub(super) get: for<'a> fn(&'a Frame<'a>) -> Option<Val<'a>>,
    pub(super) access: Access,
}

pub(super) enum Access {
    ReadOnly,
    /// Gives `None` if this item has no such field.
    Set(fn(&mut Frame<'_>, Val<'_>) -> Option<Outcome<()>>),
    Map(for<'a> fn(&'a mut Frame<'_>) -> Option<&'a mut Vec<KeyValue>>),
    Body,
    TraceState,
    /// A read-only map whose keys have no letter case.
    Headers,
    ReadOnlyMap,
}

impl Field {
    pub(crate) fn most_keys(&self) -> usize {
        match self.access {
            Access::ReadOnly | Access::Set(_) => 0,
            Access::TraceState => 1,
            _ => MAX_NESTING,
        }
    }

    pub(crate) fn is_writable(&self) -> bool {
        !matches!(self.access, Access::ReadOnly | Access::Headers | Access::ReadOnlyMap)
    }
}

pub(super) fn write<C: Codec<T>, T>(field: &mut T, value: Val<'_>) -> Outcome<()> {
    C::put(value).map(|value| *field = value)
}

/// `field!("name", Owner.member as Codec)`, or `field!("name", map Owner.member)`.
macro_rules! field {
    ($name:literal, map $owner:ident . $member:ident) => {
        Field {
            name: $name,
            get: |f| Some(Val::Map((&$owner::of(f)?.$member).into())),
            access: Access::Map(|f| Some(&mut $owner::of_mut(f)?.$member)),
        }
    };
    ($name:literal, $owner:ident . $member:ident as $codec:ty) => {
        Field {
            name: $name,
            get: |f| Some(<$codec>::get(&$owner::of(f)?.$member)),
            access: Access::Set(|f, value| Some(write::<$codec, _>(&mut $owner::of_mut(f)?.$member, value))),
        }
    };
}
pub(super) use field;

static CACHE: Field = field!("cache", map Scratch.cache);

static REQUEST: &[Field] = &[
    Field {
        name: "client.addr",
        get: |f| Some(f.origin?.address?.to_string().into()),
        access: Access::ReadOnly,
    },
    Field { name: "client.metadata", get: headers, access: Access::Headers },
    Field { name: "grpc.metadata", get: headers, access: Access::Headers },
    Field {
        name: "client.auth.attributes",
        get: |f| {
            let facts = f.origin.iter().flat_map(|origin| &origin.auth);
            Some(map_of(facts.map(|(key, value)| (key.clone(), any_text(value)))).into())
        },
        access: Access::ReadOnlyMap,
    },
];

fn headers<'a>(frame: &'a Frame<'a>) -> Option<Val<'a>> {
    let mut all = IndexMap::<&str, Vec<AnyValue>>::new();
    for (name, value) in frame.origin.iter().flat_map(|origin| &origin.metadata) {
        all.entry(name).or_default().push(any_text(value));
    }
    let lists =
        all.into_iter().filter_map(|(name, list)| Some((name.into(), Val::from(list).stored().ok()?)));
    Some(map_of(lists).into())
}

static RESOURCE: &[Field] = &[
    field!("attributes", map Resource.attributes),
    field!("dropped_attributes_count", Resource.dropped_attributes_count as Plain),
    Field {
        name: "schema_url",
        get: |f| Some(f.resource_url.as_ref()?.as_str().into()),
        access: Access::Set(|f, value| Some(write::<Plain, String>(f.resource_url.as_mut()?, value))),
    },
];

static SCOPE: &[Field] = &[
    field!("name", InstrumentationScope.name as Plain),
    field!("version", InstrumentationScope.version as Plain),
    field!("attributes", map InstrumentationScope.attributes),
    field!("dropped_attributes_count", InstrumentationScope.dropped_attributes_count as Plain),
    Field {
        name: "schema_url",
        get: |f| Some(f.scope_url.as_ref()?.as_str().into()),
        access: Access::Set(|f, value| Some(write::<Plain, String>(f.scope_url.as_mut()?, value))),
    },
];

static SPAN: &[Field] = &[
    field!("name", Span.name as Plain),
    field!("attributes", map Span.attributes),
    field!("kind", Span.kind as Plain),
    field!("kind.string", Span.kind as Kind<false>),
    field!("kind.deprecated_string", Span.kind as Kind<true>),
    field!("status.code", Status.code as Plain),
    field!("status.message", Status.message as Plain),
    field!("trace_id", Span.trace_id as Id<16>),
    field!("trace_id.string", Span.trace_id as Hex<16>),
    field!("span_id", Span.span_id as Id<8>),
    field!("span_id.string", Span.span_id as Hex<8>),
    field!("parent_span_id", Span.parent_span_id as Id<8>),
    field!("parent_span_id.string", Span.parent_span_id as Hex<8>),
    field!("start_time", Span.start_time_unix_nano as Time),
    field!("start_time_unix_nano", Span.start_time_unix_nano as Plain),
    field!("end_time", Span.end_time_unix_nano as Time),
    field!("end_time_unix_nano", Span.end_time_unix_nano as Plain),
    field!("events", Span.events as Parts),
    field!("links", Span.links as Parts),
    field!("dropped_attributes_count", Span.dropped_attributes_count as Plain),
    field!("dropped_events_count", Span.dropped_events_count as Plain),
    field!("dropped_links_count", Span.dropped_links_count as Plain),
    Field {
        name: "trace_state",
        get: |f| Some(Plain::get(&Span::of(f)?.trace_state)),
        access: Access::TraceState,
    },
    Field {
        name: "flags",
        get: |f| Some(Plain::get(&Span::of(f)?.flags)),
        access: Access::Set(|f, value| {
            let (span, range) = (Span::of_mut(f)?, Fault::Invalid("flags have 32 bits"));
            Some(
                value.int().and_then(|flags| flags.try_into().or(Err(range))).map(|flags| span.flags = flags),
            )
        }),
    },
];

static EVENT: &[Field] = &[
    field!("name", Event.name as Plain),
    field!("attributes", map Event.attributes),
    field!("time", Event.time_unix_nano as Time),
    field!("time_unix_nano", Event.time_unix_nano as Plain),
    field!("dropped_attributes_count", Event.dropped_attributes_count as Plain),
    Field { name: "event_index", get: |f| Some(Val::Int(f.index as i64)), access: Access::ReadOnly },
];

static LOG: &[Field] = &[
    Field { name: "body", get: |f| LogRecord::of(f)?.body.as_ref().map(Val::of_any), access: Access::Body },
    Field {
        name: "body.string",
        get: |f| Some(of_value(LogRecord::of(f)?.body.as_ref().and_then(|body| body.value.as_ref())).into()),
        access: Access::Set(|f, value| {
            let record = LogRecord::of_mut(f)?;
            Some(value.text().map(|text| record.body = Some(any_text(text))))
        }),
    },
    field!("attributes", map LogRecord.attributes),
    field!("severity_number", LogRecord.severity_number as Plain),
    field!("severity_text", LogRecord.severity_text as Plain),
    field!("event_name", LogRecord.event_name as Plain),
    field!("time", LogRecord.time_unix_nano as Time),
    field!("time_unix_nano", LogRecord.time_unix_nano as Plain),
    field!("observed_time", LogRecord.observed_time_unix_nano as Time),
    field!("observed_time_unix_nano", LogRecord.observed_time_unix_nano as Plain),
    field!("trace_id", LogRecord.trace_id as Id<16>),
    field!("trace_id.string", LogRecord.trace_id as Hex<16>),
    field!("span_id", LogRecord.span_id as Id<8>),
    field!("span_id.string", LogRecord.span_id as Hex<8>),
    field!("flags", LogRecord.flags as Plain),
    field!("dropped_attributes_count", LogRecord.dropped_attributes_count as Plain),
];

pub(crate) fn fields_of(level: Level) -> impl Iterator<Item = &'static Field> {
    [REQUEST, RESOURCE, SCOPE, SPAN, EVENT, METRIC, POINT, LOG][level as usize].iter().chain([&CACHE])
}

/// Whether this is a path that only the Go collector has.
pub(crate) fn is_lacking(level: Level, name: &str) -> bool {
    let buckets =
        |side| name.strip_prefix(side).is_some_and(|it| ["", ".offset", ".bucket_counts"].contains(&it));
    match level {
        Level::Span => name == "status",
        Level::DataPoint => {
            ["exemplars", "quantile_values"].contains(&name) || buckets("positive") || buckets("negative")
        }
        _ => false,
    }
}
