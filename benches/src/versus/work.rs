//! The four kinds of work: one YAML for both programs, and what is sent to it.

use std::sync::Arc;

use pipespan::{attributes::Attributes, testing::spans_of};
use pipespan_harness::varied_spans;

const PROCESSORS: &str = r"
  filter:
    spans: {exclude: {match_type: strict, attributes: [{key: url.path, value: /healthz}]}}
  redaction:
    allow_all_keys: true
    blocked_values:
      - 'gh[pousr]_[A-Za-z0-9]{36}'
      - 'AKIA[0-9A-Z]{16}'
      - '(?i)bearer\s+[a-z0-9._-]{16,}'
      - '[\w.+-]+@[\w-]+\.[a-z]{2,}'
      - '\b4[0-9]{15}\b'
  resource:
    attributes: [{key: deployment.environment.name, value: ci, action: upsert}]";

#[derive(Clone, Copy)]
pub struct Work {
    pub name: &'static str,
    pub spans_a_request: usize,
    /// JSON in, three processors and gzip out, or protobuf passed on as it is.
    is_processed: bool,
    pub is_stored: bool,
    pub connections: usize,
    /// How many requests are sent as fast as they are taken.
    pub requests: u64,
    /// The fixed rate, in requests a second, which both programs keep up with.
    pub rate: f64,
}

const A: Work = Work {
    name: "A",
    spans_a_request: 1,
    is_processed: true,
    is_stored: false,
    connections: 16,
    requests: 30_000,
    rate: 2000.0,
};
const B: Work = Work { name: "B", spans_a_request: 100, requests: 1500, rate: 100.0, ..A };
const C: Work = Work { name: "C", is_processed: false, requests: 8000, rate: 500.0, ..B };
const D: Work = Work { name: "D", is_stored: true, connections: 64, ..A };
pub const ALL: [Work; 4] = [A, B, C, D];

/// Requests, which are sent round and round, each with the number of its spans that must arrive.
pub type Payloads = Arc<Vec<(Vec<u8>, usize)>>;

impl Work {
    /// What helps Go helps here too: batching in the queue, gzip's fastest level, and no metrics of its own.
    pub fn config(&self, port: u16, backend: &str) -> String {
        let (processors, compression) = match self.is_processed {
            true => ("filter, redaction, resource", "gzip\n    compression_params: {level: 1}"),
            false => ("", "none"),
        };
        let (extensions, storage) =
            if self.is_stored { ("file_storage", "storage: file_storage") } else { ("", "") };
        format!(
            "
extensions:
  file_storage: {{directory: data, create_directory: true, fsync: true}}
receivers:
  otlp: {{protocols: {{http: {{endpoint: '127.0.0.1:{port}'}}}}}}
processors: {PROCESSORS}
exporters:
  otlp_http:
    endpoint: {backend}
    compression: {compression}
    sending_queue:
      {storage}
      sizer: items
      queue_size: 50000
      block_on_overflow: true
      batch: {{min_size: 512, flush_timeout: 200ms}}
service:
  extensions: [{extensions}]
  telemetry: {{metrics: {{level: none}}}}
  pipelines:
    traces: {{receivers: [otlp], processors: [{processors}], exporters: [otlp_http]}}
"
        )
    }

    pub fn headers(&self) -> String {
        format!("content-type: application/{}\r\n", if self.is_processed { "json" } else { "x-protobuf" })
    }

    pub fn payloads(&self) -> Payloads {
        let payload = |seed| {
            let mut batch = varied_spans(seed, self.spans_a_request);
            if !self.is_processed {
                return (batch.protobuf().into(), self.spans_a_request);
            }
            let spans = spans_of(batch.clone());
            let kept = spans.iter().filter(|span| span.attributes.text("url.path") != Some("/healthz"));
            (pipespan::json::encode(batch).into(), kept.count())
        };
        Arc::new((0..20_000 / self.spans_a_request as u64).map(payload).collect())
    }
}
