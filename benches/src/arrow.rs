//! Bytes and time a span for OTel Arrow and for OTLP with zstd, between a queue's bytes and a gRPC message.

use std::time::Instant;

use fastrand::Rng;
use pipespan::{
    Batch, Signal,
    attributes::attribute,
    proto::{Event, KeyValue, Resource, ResourceSpans, ScopeSpans, Span, Status},
};
use pipespan_arrow::codec::{Decoder, Encoder, Tables};
use pipespan_net::Compression::Zstd;

use crate::quantile;

/// What one stream carries in its default lifetime at a batch a second.
const BATCHES: usize = 30;
const ROUNDS: usize = 5;
const LIMIT: usize = 128 << 20;

/// A name, whether Arrow compresses its columns (`None` for OTLP), and the zstd level of whole messages.
const WAYS: [(&str, Option<bool>, i32); 4] = [
    ("OTLP, zstd 3 (default)", None, 3),
    ("OTLP, zstd 5", None, 5),
    ("Arrow, zstd columns, zstd 5 (default)", Some(true), 5),
    ("Arrow, plain columns, zstd 5", Some(false), 5),
];

/// All on one thread. The ways take turns, and each figure is the median of its rounds.
pub fn against_otlp() {
    println!(
        "| spans a batch | format | bytes a span | µs to encode | µs to decode |\n|---|---|---|---|---|"
    );
    for size in [1000, 100, 10] {
        let random = &mut Rng::with_seed(1);
        let mut runs = Vec::new();
        while Batch::from(runs.clone()).len() < size * BATCHES {
            runs.extend((0..20).map(|_| run(random)));
        }
        let batches = Batch::from(runs).split(size).into_iter().take(BATCHES);
        let requests: Vec<Vec<u8>> = batches.map(|mut batch| batch.protobuf().into()).collect();
        let spans = size * BATCHES;
        println!("| {size} | OTLP, uncompressed | {} | | |", requests.concat().len() / spans);
        let rounds =
            [(); ROUNDS].map(|()| WAYS.map(|(_, columns, level)| stream(&requests, spans, columns, level)));
        for (way, (name, ..)) in WAYS.iter().enumerate() {
            let [bytes, encode, decode] = [0, 1, 2]
                .map(|figure| quantile(&mut rounds.map(|round| round[way][figure]), 0.5) / spans as f64);
            println!("| {size} | {name} | {bytes:.1} | {encode:.1} | {decode:.1} |");
        }
    }
}

/// The bytes sent, and the microseconds to encode and to decode them.
fn stream(requests: &[Vec<u8>], spans: usize, columns: Option<bool>, level: i32) -> [f64; 3] {
    let (mut encoder, mut decoder) = (columns.map(Encoder::new), Decoder::new(LIMIT, LIMIT));
    let began = Instant::now();
    let encode = |request: &Vec<u8>| {
        let message = encoder.as_mut().map(|it| it.encode(&Tables::of(request).unwrap()).unwrap().1);
        let mut packed = Vec::new();
        Zstd.compress(message.as_ref().unwrap_or(request), Some(level), &mut packed).unwrap();
        packed
    };
    let messages: Vec<Vec<u8>> = requests.iter().map(encode).collect();
    let (encoding, began) = (began.elapsed(), Instant::now());
    let decode = |packed: &Vec<u8>| {
        let message = Zstd.decompress(packed, LIMIT).unwrap().unwrap();
        match columns {
            Some(_) => decoder.decode(&message).unwrap().1.len(),
            None => Batch::from_protobuf(Signal::Traces, message).unwrap().len(),
        }
    };
    assert_eq!(messages.iter().map(decode).sum::<usize>(), spans);
    let decoding = began.elapsed();
    [messages.concat().len() as f64, encoding.as_secs_f64() * 1e6, decoding.as_secs_f64() * 1e6]
}

const JOBS: [(&str, &[&str]); 4] = [
    ("Lint", &["git checkout", "npm ci --prefer-offline", "npm run lint"]),
    ("Build", &["git checkout", "restore cache", "./gradlew assemble --no-daemon", "docker build -t app ."]),
    (
        "Test",
        &["git checkout", "restore cache", "docker compose up -d db", "pytest -q --junitxml=report.xml"],
    ),
    ("Deploy", &["aws sts get-caller-identity", "helm upgrade --install app charts/app --wait"]),
];

/// A run of one of 12 repositories: 4 jobs and their 13 steps, and in every other run 60 tests.
fn run(random: &mut Rng) -> ResourceSpans {
    let (repository, number) = (format!("service-{}", random.u8(..12)), random.u32(..90_000));
    let url = format!("https://git.example.com/acme/{repository}");
    let attributes = vec![
        attribute("service.name", &repository[..]),
        attribute("vcs.repository.url.full", &url[..]),
        attribute("vcs.ref.head.name", format!("feature/SHOP-{}", random.u16(..5000))),
        attribute("vcs.ref.head.revision", format!("{:032x}{:08x}", random.u128(..), random.u32(..))),
        attribute("cicd.pipeline.name", "pull-requests"),
        attribute("cicd.pipeline.run.id", number.to_string()),
        attribute("cicd.pipeline.run.url.full", format!("{url}/runs/{number}")),
    ];
    let clock = 1_790_000_000_000 + random.u64(..3_600_000);
    let mut run = Run { trace_id: random.u128(1..), clock, random: random.fork(), spans: Vec::new() };
    let root = run.add(None, "run", "pull-requests", vec![attribute("pipespan.run.attempt", 1i64)]);
    let has_tests = random.bool();
    for (job, steps) in JOBS {
        let id = format!("{:032x}", random.u128(..));
        let attributes = vec![
            attribute("cicd.pipeline.task.run.url.full", format!("{url}/runs/{number}/jobs/{id}")),
            attribute("cicd.pipeline.task.run.id", id),
            attribute("cicd.worker.name", format!("runner-{}", random.u8(..40))),
            attribute("pipespan.queue.duration", f64::from(random.u16(..)) / 1e3),
            attribute("pipespan.memory.peak", random.i64(1 << 27..8 << 30)),
        ];
        let parent = run.add(Some(root), "job", job, attributes);
        for step in steps {
            run.add(Some(parent), "step", step, vec![attribute("process.command_line", *step)]);
        }
        for test in (0..60).filter(|_| has_tests && job == "Test") {
            let suite = format!("tests.{repository}.test_module_{}", test / 8);
            let name = format!("test_keeps_its_promise_in_case_{test}");
            let attributes = vec![
                attribute("test.case.name", format!("{suite}.{name}")),
                attribute("test.suite.name", suite),
            ];
            run.add(Some(parent), "test", &name, attributes);
        }
    }
    ResourceSpans {
        resource: Some(Resource { attributes, ..Resource::default() }),
        scope_spans: vec![ScopeSpans { spans: run.spans, ..ScopeSpans::default() }],
        ..ResourceSpans::default()
    }
}

struct Run {
    trace_id: u128,
    /// Milliseconds, which is as fine as CI systems report.
    clock: u64,
    random: Rng,
    spans: Vec<Span>,
}

impl Run {
    fn add(&mut self, parent: Option<u64>, level: &str, name: &str, mut attributes: Vec<KeyValue>) -> u64 {
        let (id, failed, start) = (self.random.u64(1..), self.random.u8(..40) == 0, self.clock * 1_000_000);
        self.clock += self.random.u64(..if level == "test" { 900 } else { 90_000 });
        attributes.extend([
            attribute("pipespan.level", level),
            attribute("cicd.pipeline.task.name", name),
            attribute("cicd.pipeline.task.run.result", if failed { "failure" } else { "success" }),
            attribute("pipespan.critical_path", self.random.bool()),
        ]);
        let exception = failed.then(|| Event {
            time_unix_nano: start,
            name: "exception".into(),
            attributes: vec![attribute(
                "exception.message",
                format!("expected 200, got {}", self.random.u16(400..600)),
            )],
            ..Event::default()
        });
        self.spans.push(Span {
            trace_id: self.trace_id.to_be_bytes().into(),
            span_id: id.to_be_bytes().into(),
            parent_span_id: parent.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
            name: name.into(),
            kind: 1,
            start_time_unix_nano: start,
            end_time_unix_nano: self.clock * 1_000_000,
            status: failed.then(|| Status { code: 2, ..Status::default() }),
            events: exception.into_iter().collect(),
            attributes,
            ..Span::default()
        });
        id
    }
}
