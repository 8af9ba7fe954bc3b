//! The messages of OTLP, as data. The protobuf check and the JSON codec both follow this table.

use Kind::*;
use Shape::*;

use crate::{Signal, proto, proto::metrics};

/// A field's type.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the scalars are protobuf's own")]
pub enum Kind {
    Text,
    Bytes,
    /// A trace or span id of this many bytes.
    Id(usize),
    Bool,
    Int32,
    UInt32,
    SInt32,
    Int64,
    UInt64,
    Fixed32,
    Fixed64,
    SFixed64,
    Double,
    /// An enum: the prefix of its names, and the rest of each name by number.
    Enum(&'static str, &'static [&'static str]),
    Nested(&'static Message),
    /// Data that a reader of today's OTLP would skip: an error, unless the message's own list has content.
    Misplaced(&'static str),
}

impl Kind {
    /// The wire type of one value.
    #[inline]
    pub fn wire_type(self) -> u8 {
        match self {
            Bool | Int32 | UInt32 | SInt32 | Int64 | UInt64 | Enum(..) => 0,
            Fixed64 | SFixed64 | Double => 1,
            Text | Bytes | Id(_) | Nested(_) | Misplaced(_) => 2,
            Fixed32 => 5,
        }
    }
}

/// How often a field occurs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// At most once.
    One,
    /// A member of the message's `oneof`. No OTLP message has two of those.
    OneOf,
    /// Any number of times.
    Many,
}

/// A field of a message.
pub struct Field {
    /// Its number.
    pub tag: u32,
    /// Its name in JSON.
    pub name: &'static str,
    /// Its type.
    pub kind: Kind,
    /// How often it occurs.
    pub shape: Shape,
}

impl Field {
    /// Whether this is the list of an `arrayValue`.
    pub fn is_value_list(&self) -> bool {
        std::ptr::eq(self, &ARRAY.fields[0])
    }
}

/// A message type.
pub struct Message {
    /// Its fields, by rising number.
    pub fields: &'static [Field],
    /// The size of its struct.
    pub(crate) size: usize,
    /// Whether it is a span, data point or log record.
    pub(crate) is_item: bool,
}

impl Message {
    /// The field with this number.
    #[inline]
    pub fn field(&self, tag: u32) -> Option<&'static Field> {
        let expected = self.fields.get(tag as usize - 1).filter(|field| field.tag == tag);
        expected.or_else(|| self.fields.iter().find(|field| field.tag == tag))
    }

    /// Whether this is an attribute.
    #[inline]
    pub fn is_pair(&self) -> bool {
        std::ptr::eq(self, &KEY_VALUE)
    }

    /// The export request of a signal.
    pub fn request(signal: Signal) -> &'static Message {
        match signal {
            Signal::Traces => &TRACES,
            Signal::Metrics => &METRICS,
            Signal::Logs => &LOGS,
        }
    }
}

macro_rules! messages {
    ($($name:ident: $rust:ty, item = $item:literal { $($tag:literal $json:ident $shape:ident $kind:expr;)* })*) => {$(
        static $name: Message = Message {
            fields: &[$(Field { tag: $tag, name: stringify!($json), kind: $kind, shape: $shape }),*],
            size: size_of::<$rust>(),
            is_item: $item,
        };
    )*};
}

const OLD: Kind = Misplaced("this is OTLP from before 1.0; upgrade the sender's SDK");
const OTHER_SIGNAL: Kind = Misplaced("this endpoint takes another signal");
const TOO_HIGH: Kind = Misplaced("spans belong in `resourceSpans[].scopeSpans[].spans`");
/// Marks a field that exists in JSON only: no field on the wire has this number.
const JSON_ONLY: u32 = u32::MAX;
const TEMPORALITY: Kind = Enum("AGGREGATION_TEMPORALITY_", &["UNSPECIFIED", "DELTA", "CUMULATIVE"]);
const SPAN_KIND: Kind =
    Enum("SPAN_KIND_", &["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"]);

/// The names of the log severity numbers.
#[rustfmt::skip]
pub const SEVERITIES: &[&str] = &[
    "UNSPECIFIED", "TRACE", "TRACE2", "TRACE3", "TRACE4", "DEBUG", "DEBUG2", "DEBUG3", "DEBUG4", "INFO", "INFO2",
    "INFO3", "INFO4", "WARN", "WARN2", "WARN3", "WARN4", "ERROR", "ERROR2", "ERROR3", "ERROR4", "FATAL", "FATAL2",
    "FATAL3", "FATAL4",
];

macro_rules! requests {
    ($($name:ident: $own:ident $kind:expr, not $($other:ident)*, nor $($high:ident)*;)*) => {$(
        static $name: Message = Message {
            fields: &[
                Field { tag: 1, name: stringify!($own), kind: $kind, shape: Many },
                $(Field { tag: JSON_ONLY, name: stringify!($other), kind: OTHER_SIGNAL, shape: Many },)*
                $(Field { tag: JSON_ONLY, name: stringify!($high), kind: TOO_HIGH, shape: Many },)*
            ],
            size: 0,
            is_item: false,
        };
    )*};
}

requests! {
    TRACES: resourceSpans Nested(&RESOURCE_SPANS), not resourceMetrics resourceLogs, nor batches scopeSpans spans;
    METRICS: resourceMetrics Nested(&RESOURCE_METRICS), not resourceSpans resourceLogs, nor;
    LOGS: resourceLogs Nested(&RESOURCE_LOGS), not resourceSpans resourceMetrics, nor;
}

messages! {
    ANY_VALUE: proto::AnyValue, item = false {
        1 stringValue OneOf Text; 2 boolValue OneOf Bool; 3 intValue OneOf Int64; 4 doubleValue OneOf Double;
        5 arrayValue OneOf Nested(&ARRAY); 6 kvlistValue OneOf Nested(&MAP); 7 bytesValue OneOf Bytes;
        8 stringValueStrindex OneOf Int32;
    }
    ARRAY: (), item = false { 1 values Many Nested(&ANY_VALUE); }
    MAP: (), item = false { 1 values Many Nested(&KEY_VALUE); }
    KEY_VALUE: proto::KeyValue, item = false { 1 key One Text; 2 value One Nested(&ANY_VALUE); 3 keyStrindex One Int32; }
    SCOPE: (), item = false {
        1 name One Text; 2 version One Text; 3 attributes Many Nested(&KEY_VALUE); 4 droppedAttributesCount One UInt32;
    }
    ENTITY: [String; 4], item = false {
        1 schemaUrl One Text; 2 type One Text; 3 idKeys Many Text; 4 descriptionKeys Many Text;
    }
    RESOURCE: (), item = false {
        1 attributes Many Nested(&KEY_VALUE); 2 droppedAttributesCount One UInt32; 3 entityRefs Many Nested(&ENTITY);
    }

    RESOURCE_SPANS: proto::ResourceSpans, item = false {
        1 resource One Nested(&RESOURCE); 2 scopeSpans Many Nested(&SCOPE_SPANS); 3 schemaUrl One Text;
        1000 instrumentationLibrarySpans Many OLD; 0xffff_ffff spans Many TOO_HIGH;
    }
    SCOPE_SPANS: proto::ScopeSpans, item = false {
        1 scope One Nested(&SCOPE); 2 spans Many Nested(&SPAN); 3 schemaUrl One Text;
    }
    SPAN: proto::Span, item = true {
        1 traceId One Id(16); 2 spanId One Id(8); 3 traceState One Text; 4 parentSpanId One Id(8); 5 name One Text;
        6 kind One SPAN_KIND; 7 startTimeUnixNano One Fixed64; 8 endTimeUnixNano One Fixed64;
        9 attributes Many Nested(&KEY_VALUE); 10 droppedAttributesCount One UInt32;
        11 events Many Nested(&EVENT); 12 droppedEventsCount One UInt32;
        13 links Many Nested(&LINK); 14 droppedLinksCount One UInt32;
        15 status One Nested(&STATUS); 16 flags One Fixed32;
    }
    EVENT: proto::Event, item = false {
        1 timeUnixNano One Fixed64; 2 name One Text; 3 attributes Many Nested(&KEY_VALUE); 4 droppedAttributesCount One UInt32;
    }
    LINK: proto::Link, item = false {
        1 traceId One Id(16); 2 spanId One Id(8); 3 traceState One Text; 4 attributes Many Nested(&KEY_VALUE);
        5 droppedAttributesCount One UInt32; 6 flags One Fixed32;
    }
    STATUS: (), item = false { 2 message One Text; 3 code One Enum("STATUS_CODE_", &["UNSET", "OK", "ERROR"]); }

    RESOURCE_LOGS: proto::ResourceLogs, item = false {
        1 resource One Nested(&RESOURCE); 2 scopeLogs Many Nested(&SCOPE_LOGS); 3 schemaUrl One Text;
        1000 instrumentationLibraryLogs Many OLD;
    }
    SCOPE_LOGS: proto::ScopeLogs, item = false {
        1 scope One Nested(&SCOPE); 2 logRecords Many Nested(&LOG_RECORD); 3 schemaUrl One Text;
    }
    LOG_RECORD: proto::LogRecord, item = true {
        1 timeUnixNano One Fixed64; 2 severityNumber One Enum("SEVERITY_NUMBER_", SEVERITIES); 3 severityText One Text;
        5 body One Nested(&ANY_VALUE); 6 attributes Many Nested(&KEY_VALUE); 7 droppedAttributesCount One UInt32;
        8 flags One Fixed32; 9 traceId One Id(16); 10 spanId One Id(8); 11 observedTimeUnixNano One Fixed64;
        12 eventName One Text;
    }

    RESOURCE_METRICS: proto::ResourceMetrics, item = false {
        1 resource One Nested(&RESOURCE); 2 scopeMetrics Many Nested(&SCOPE_METRICS); 3 schemaUrl One Text;
        1000 instrumentationLibraryMetrics Many OLD;
    }
    SCOPE_METRICS: proto::ScopeMetrics, item = false {
        1 scope One Nested(&SCOPE); 2 metrics Many Nested(&METRIC); 3 schemaUrl One Text;
    }
    METRIC: proto::Metric, item = false {
        1 name One Text; 2 description One Text; 3 unit One Text;
        5 gauge OneOf Nested(&GAUGE); 7 sum OneOf Nested(&SUM); 9 histogram OneOf Nested(&HISTOGRAM);
        10 exponentialHistogram OneOf Nested(&EXPONENTIAL); 11 summary OneOf Nested(&SUMMARY);
        12 metadata Many Nested(&KEY_VALUE);
    }
    GAUGE: (), item = false { 1 dataPoints Many Nested(&NUMBER_POINT); }
    SUM: (), item = false {
        1 dataPoints Many Nested(&NUMBER_POINT); 2 aggregationTemporality One TEMPORALITY; 3 isMonotonic One Bool;
    }
    HISTOGRAM: (), item = false { 1 dataPoints Many Nested(&HISTOGRAM_POINT); 2 aggregationTemporality One TEMPORALITY; }
    EXPONENTIAL: (), item = false {
        1 dataPoints Many Nested(&EXPONENTIAL_POINT); 2 aggregationTemporality One TEMPORALITY;
    }
    SUMMARY: (), item = false { 1 dataPoints Many Nested(&SUMMARY_POINT); }
    NUMBER_POINT: metrics::NumberDataPoint, item = true {
        2 startTimeUnixNano One Fixed64; 3 timeUnixNano One Fixed64; 4 asDouble OneOf Double;
        5 exemplars Many Nested(&EXEMPLAR); 6 asInt OneOf SFixed64; 7 attributes Many Nested(&KEY_VALUE); 8 flags One UInt32;
    }
    HISTOGRAM_POINT: metrics::HistogramDataPoint, item = true {
        2 startTimeUnixNano One Fixed64; 3 timeUnixNano One Fixed64; 4 count One Fixed64; 5 sum One Double;
        6 bucketCounts Many Fixed64; 7 explicitBounds Many Double; 8 exemplars Many Nested(&EXEMPLAR);
        9 attributes Many Nested(&KEY_VALUE); 10 flags One UInt32; 11 min One Double; 12 max One Double;
    }
    EXPONENTIAL_POINT: metrics::ExponentialHistogramDataPoint, item = true {
        1 attributes Many Nested(&KEY_VALUE); 2 startTimeUnixNano One Fixed64; 3 timeUnixNano One Fixed64; 4 count One Fixed64;
        5 sum One Double; 6 scale One SInt32; 7 zeroCount One Fixed64; 8 positive One Nested(&BUCKETS);
        9 negative One Nested(&BUCKETS); 10 flags One UInt32; 11 exemplars Many Nested(&EXEMPLAR);
        12 min One Double; 13 max One Double; 14 zeroThreshold One Double;
    }
    BUCKETS: (), item = false { 1 offset One SInt32; 2 bucketCounts Many UInt64; }
    SUMMARY_POINT: metrics::SummaryDataPoint, item = true {
        2 startTimeUnixNano One Fixed64; 3 timeUnixNano One Fixed64; 4 count One Fixed64; 5 sum One Double;
        6 quantileValues Many Nested(&QUANTILE); 7 attributes Many Nested(&KEY_VALUE); 8 flags One UInt32;
    }
    QUANTILE: [f64; 2], item = false { 1 quantile One Double; 2 value One Double; }
    EXEMPLAR: metrics::Exemplar, item = false {
        2 timeUnixNano One Fixed64; 3 asDouble OneOf Double; 4 spanId One Id(8); 5 traceId One Id(16);
        6 asInt OneOf SFixed64; 7 filteredAttributes Many Nested(&KEY_VALUE);
    }
}
