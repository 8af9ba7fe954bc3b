//! OTTL's contexts: what each can see, and which one a statement needs.

use pipespan_core::{
    Signal,
    config::{ConfigError, Section},
    proto::{SpanKind, StatusCode, logs::SeverityNumber, metrics::AggregationTemporality},
};

use crate::{functions, syntax::Syntax};

/// What a statement runs once for, from the outside in. OTTL calls it the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Level {
    /// A whole request: `otelcol`.
    Request,
    /// A resource.
    Resource,
    /// An instrumentation scope.
    Scope,
    /// A span.
    Span,
    /// An event of a span.
    SpanEvent,
    /// A metric.
    Metric,
    /// A data point of a metric.
    DataPoint,
    /// A log record.
    Log,
}

use Level::{DataPoint, Log, Metric, Request, Resource, Scope, Span, SpanEvent};

const METRIC_TYPES: [&str; 6] = ["NONE", "GAUGE", "SUM", "HISTOGRAM", "EXPONENTIAL_HISTOGRAM", "SUMMARY"];

impl Level {
    pub(crate) const ALL: [Level; 8] = [Request, Resource, Scope, Span, SpanEvent, Metric, DataPoint, Log];

    pub(crate) fn name(self) -> &'static str {
        ["otelcol", "resource", "scope", "span", "spanevent", "metric", "datapoint", "log"][self as usize]
    }

    /// The level that a path's first word names.
    pub(crate) fn of_prefix(word: &str) -> Option<Level> {
        let word = if word == "instrumentation_scope" { "scope" } else { word };
        Level::ALL.into_iter().find(|level| level.name() == word)
    }

    pub(crate) fn of_signal(signal: Signal) -> &'static [Level] {
        match signal {
            Signal::Traces => &[Resource, Scope, Span, SpanEvent],
            Signal::Metrics => &[Resource, Scope, Metric, DataPoint],
            _ => &[Resource, Scope, Log],
        }
    }

    /// Whether `other` is this level or one around it.
    pub(crate) fn sees(self, other: Level) -> bool {
        self == other
            || other <= Scope.min(self)
            || matches!((self, other), (SpanEvent, Span) | (DataPoint, Metric))
    }

    /// Reads the key `context`.
    pub(crate) fn read(s: &mut Section<'_>, levels: &[Level]) -> Result<Option<Level>, ConfigError> {
        s.get_with("context", |item| match &item.node().text.to_lowercase()[..] {
            "" => Ok(None),
            name @ ("exemplar" | "profile") => {
                Err(item.error(format_args!("pipespan lacks the Go collector's `{name}` context")))
            }
            _ => item.one_of(&levels.iter().map(|level| (level.name(), Some(*level))).collect::<Vec<_>>()),
        })
        .map(Option::flatten)
    }

    /// The innermost of `levels` that a path names, or one inside it if only that has a function or an enum.
    pub(crate) fn infer<'a>(
        all: impl Iterator<Item = &'a Syntax> + Clone,
        levels: &[Level],
    ) -> Option<Level> {
        let prefixes = all.clone().flat_map(|syntax| &syntax.roots).filter_map(|word| Level::of_prefix(word));
        let named = prefixes.filter(|level| levels.contains(level)).max()?;
        let needs = all.flat_map(|syntax| &syntax.names);
        let suits = |level: &Level| {
            needs.clone().all(|name| match enum_named(name) {
                Some((_, home)) => level.sees(home),
                None => functions::named(name).and_then(|it| it.only).is_none_or(|only| only == *level),
            })
        };
        let inner = levels.iter().rev().copied().filter(|level| level.sees(named));
        Some([named].into_iter().chain(inner).find(suits).unwrap_or(named))
    }
}

/// An enum's value, and the level that has it.
pub(crate) fn enum_named(name: &str) -> Option<(i64, Level)> {
    let metric_type =
        || METRIC_TYPES.iter().position(|it| name.strip_prefix("METRIC_DATA_TYPE_") == Some(it));
    let flag = || ["FLAG_NONE", "FLAG_NO_RECORDED_VALUE"].iter().position(|it| *it == name);
    None.or(SpanKind::from_str_name(name).map(|it| (it as i64, Span)))
        .or(StatusCode::from_str_name(name).map(|it| (it as i64, Span)))
        .or(SeverityNumber::from_str_name(name).map(|it| (it as i64, Log)))
        .or(AggregationTemporality::from_str_name(name).map(|it| (it as i64, Metric)))
        .or(metric_type().map(|it| (it as i64, Metric)))
        .or(flag().map(|it| (it as i64, DataPoint)))
}
