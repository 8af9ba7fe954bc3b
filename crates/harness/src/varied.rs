//! Spans as CI systems and test runners send them, for the benchmarks.

use fastrand::Rng;
use pipespan_core::{
    Batch,
    attributes::attribute,
    proto::{InstrumentationScope, Resource, ResourceSpans, ScopeSpans, Span, Status},
};

const REPOSITORIES: &[&str] = &["shop", "billing-api", "mobile", "infra", "search-indexer", "docs"];
const JOBS: &[&str] = &["Build", "Unit tests", "Lint", "Integration tests", "Security scan", "Publish image"];
const COMMANDS: &[&str] = &[
    "npm ci --prefer-offline",
    "./gradlew test --no-daemon --stacktrace",
    "docker build -t registry.example.com/app -f docker/Dockerfile .",
    "pytest -q tests/integration --junitxml=report.xml",
    "cargo clippy --workspace --all-targets",
    "terraform plan -input=false -out=plan.bin",
];

/// A request of spans with 15 attributes each, all following from `seed`. One span in 20 is a health check
/// (`url.path` is `/healthz`), and one in 10 has a token or a mail address in its command line.
pub fn varied_spans(seed: u64, count: usize) -> Batch {
    let random = &mut Rng::with_seed(seed);
    let repository = pick(random, REPOSITORIES);
    let attributes = vec![
        attribute("service.name", repository),
        attribute("host.name", format!("runner-{}", random.u8(..40))),
    ];
    let scope = InstrumentationScope { name: "ci".into(), version: "1.4.2".into(), ..Default::default() };
    let spans = (0..count).map(|_| span(random, repository)).collect();
    vec![ResourceSpans {
        resource: Some(Resource { attributes, ..Resource::default() }),
        scope_spans: vec![ScopeSpans { scope: Some(scope), spans, ..ScopeSpans::default() }],
        ..ResourceSpans::default()
    }]
    .into()
}

fn pick(random: &mut Rng, all: &[&'static str]) -> &'static str {
    all[random.usize(..all.len())]
}

fn digits(random: &mut Rng, count: usize) -> String {
    std::iter::repeat_with(|| random.digit(16)).take(count).collect()
}

fn span(random: &mut Rng, repository: &str) -> Span {
    let (job, run, failed) = (pick(random, JOBS), random.i64(1..90_000), random.u8(..12) == 0);
    let command = match (pick(random, COMMANDS), random.u8(..20)) {
        (command, 0) => format!("{command} --auth ghp_{}", digits(random, 36)),
        (command, 1) => format!("{command} --notify team-{}@example.com", random.u8(..)),
        (command, _) => command.into(),
    };
    let path =
        if random.u8(..20) == 0 { "/healthz".into() } else { format!("/acme/{repository}/results/{run}") };
    let start = 1_790_000_000_000_000_000 + random.u64(..86_400_000_000_000);
    Span {
        trace_id: random.u128(1..).to_be_bytes().into(),
        span_id: random.u64(1..).to_be_bytes().into(),
        parent_span_id: random.u64(1..).to_be_bytes().into(),
        name: job.into(),
        kind: 1,
        start_time_unix_nano: start,
        end_time_unix_nano: start + random.u64(..600_000_000_000),
        status: Some(Status { code: if failed { 2 } else { 1 }, ..Status::default() }),
        attributes: vec![
            attribute("cicd.pipeline.name", pick(random, &["default", "pull-requests", "nightly"])),
            attribute("cicd.pipeline.run.id", run.to_string()),
            attribute("cicd.pipeline.task.name", job),
            attribute("cicd.pipeline.task.run.id", digits(random, 32)),
            attribute("cicd.pipeline.task.run.result", if failed { "failure" } else { "success" }),
            attribute("vcs.repository.url.full", format!("https://git.example.com/acme/{repository}")),
            attribute("vcs.ref.head.name", format!("feature/SHOP-{}-checkout", random.u16(..))),
            attribute("vcs.ref.head.revision", digits(random, 40)),
            attribute("process.command_line", command),
            attribute("process.exit.code", i64::from(failed)),
            attribute(
                "container.image.name",
                pick(random, &["node:22", "eclipse-temurin:21", "python:3.13"]),
            ),
            attribute("url.path", path),
            attribute("build.cache.hit", random.bool()),
            attribute("build.cpu.seconds", f64::from(random.u32(..600_000)) / 1e3),
            attribute("build.memory.bytes", random.i64(1 << 20..8 << 30)),
        ],
        ..Span::default()
    }
}
