//! A span on its own, and the way back to an export request.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use pipespan_ci::{
    bitbucket::{RUN_UUID, STEP_UUID},
    ids::derived,
    schema::{Level, resource, span as key},
};
use pipespan_core::{
    attributes::Attributes,
    proto::{KeyValue, ResourceSpans, ScopeSpans, Span},
};
use prost::Message;

use crate::bitbucket::bare_uuid;

/// A resource and one scope, with no spans.
pub(crate) struct Envelope {
    empty: ResourceSpans,
    /// Equal for equal envelopes.
    pub(crate) bytes: Vec<u8>,
}

impl Envelope {
    fn new(empty: ResourceSpans) -> Arc<Envelope> {
        Arc::new(Envelope { bytes: empty.encode_to_vec(), empty })
    }

    pub(crate) fn resource(&self) -> &Vec<KeyValue> {
        static NONE: Vec<KeyValue> = Vec::new();
        self.empty.resource.as_ref().map_or(&NONE, |resource| &resource.attributes)
    }

    /// A copy whose resource attributes `change` has changed.
    pub(crate) fn changed(&self, change: impl FnOnce(&mut Vec<KeyValue>)) -> Arc<Envelope> {
        let mut empty = self.empty.clone();
        change(&mut empty.resource.get_or_insert_default().attributes);
        Envelope::new(empty)
    }
}

#[derive(Clone)]
pub(crate) struct Held {
    pub(crate) span: Span,
    pub(crate) envelope: Arc<Envelope>,
    /// When it came.
    pub(crate) time: u64,

    /// Whether another held span has the better claim to its id.
    pub(crate) is_second: bool,
}

impl Held {
    pub(crate) fn level(&self) -> Option<Level> {
        Level::of(&self.span)
    }

    pub(crate) fn is(&self, level: Level) -> bool {
        self.level() == Some(level)
    }

    pub(crate) fn end(&self) -> u64 {
        self.span.end_time_unix_nano
    }

    pub(crate) fn about(&self, key: &str) -> Option<&str> {
        self.envelope.resource().text(key)
    }

    pub(crate) fn run_uuid(&self) -> Option<String> {
        self.span.attributes.text(RUN_UUID).map(bare_uuid)
    }

    pub(crate) fn step_uuid(&self) -> Option<String> {
        self.span.attributes.text(STEP_UUID).map(bare_uuid)
    }

    pub(crate) fn run_id(&self) -> Option<&str> {
        self.about(resource::RUN_ID)
    }

    /// Whether this is a GitLab job that began after its pipeline had ended.
    pub(crate) fn is_retry_after(&self, pipeline_end: u64) -> bool {
        self.is(Level::Job)
            && self.span.attributes.entry(key::GITLAB_HOOK).is_some()
            && self.span.start_time_unix_nano >= pipeline_end
    }

    /// What tells a job from others of its name.
    pub(crate) fn matrix(&self) -> &str {
        self.span
            .attributes
            .text(resource::JOB_MATRIX)
            .or(self.about(resource::JOB_MATRIX))
            .unwrap_or_default()
    }

    /// Equal for two reports of one thing. GitLab's two hooks differ in a job's times, and may in its ids.
    pub(crate) fn identity(&self) -> Vec<u8> {
        let attributes = &self.span.attributes;
        match attributes.text(key::GITLAB_HOOK).and(attributes.text(key::TASK_ID)) {
            Some(job) => {
                derived(&[attributes.text(key::LEVEL).unwrap_or_default().as_bytes(), job.as_bytes()])
            }
            None => derived(&[&self.span.span_id, &self.end().to_le_bytes()]),
        }
    }

    /// An order that does not depend on arrival.
    pub(crate) fn order(&self) -> (u64, u64, Vec<u8>) {
        (self.span.start_time_unix_nano, self.end(), self.span.span_id.clone())
    }
}

/// Takes export requests apart. Spans with equal envelopes share one.
#[derive(Default)]
pub(crate) struct Unpacker(HashMap<Vec<u8>, Arc<Envelope>>);

impl Unpacker {
    pub(crate) fn unpack(&mut self, groups: Vec<ResourceSpans>, time: u64, out: &mut Vec<Held>) {
        for mut group in groups {
            for mut scope in std::mem::take(&mut group.scope_spans) {
                let spans = std::mem::take(&mut scope.spans);
                let envelope = Envelope::new(ResourceSpans { scope_spans: vec![scope], ..group.clone() });
                let envelope = self.0.entry(envelope.bytes.clone()).or_insert(envelope);
                out.extend(spans.into_iter().map(|span| Held {
                    span,
                    envelope: envelope.clone(),
                    time,
                    is_second: false,
                }));
            }
        }
    }
}

/// Puts spans under their resources and scopes again, in the order in which they come.
pub(crate) fn pack(spans: impl IntoIterator<Item = Held>) -> Vec<ResourceSpans> {
    let mut groups = IndexMap::<Vec<u8>, ResourceSpans>::new();
    for Held { span, envelope, .. } in spans {
        let at = groups
            .get_index_of(&envelope.bytes)
            .unwrap_or_else(|| groups.insert_full(envelope.bytes.clone(), envelope.empty.clone()).0);
        groups[at]
            .scope_spans
            .iter_mut()
            .zip([span])
            .for_each(|(ScopeSpans { spans, .. }, span)| spans.push(span));
    }
    groups.into_values().collect()
}

/// Spans with no ids cannot be told apart, or put in a run.
pub(crate) fn has_ids(span: &Span) -> bool {
    [&span.trace_id, &span.span_id].iter().all(|id| id.iter().any(|byte| *byte != 0))
}
