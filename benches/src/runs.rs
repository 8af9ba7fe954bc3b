//! `cicd_runs`, with its state on disk.

use std::time::Instant;

use pipespan::{attributes::Attributes, proto::Span, testing::batch_of};
use pipespan_harness::{Backend, Setup, Verdict, numbered_span};

use crate::{
    load, quantile,
    queue::{count_spans, wait_for},
    setup,
};

pub const PROTOBUF: &str = "content-type: application/x-protobuf\r\n";

fn completing(backend: &Backend) -> Setup {
    setup(&format!(
        "
extensions: {{file_storage: {{directory: data, create_directory: true}}}}
receivers: {{otlp: {{protocols: {{http: {{endpoint: '127.0.0.1:0'}}}}}}}}
processors: {{cicd_runs: {{storage: file_storage, settle: 0s, max_held_mib: 4096}}}}
exporters: {{otlp_http: {{endpoint: '{}', compression: none, sending_queue: {{storage: file_storage}}}}}}
service:
  extensions: [file_storage]
  pipelines: {{traces: {{receivers: [otlp], processors: [cicd_runs], exporters: [otlp_http]}}}}
",
        backend.url
    ))
}

/// Span 0 is the run. Every tenth after it is a job, in chains of five at a time, and the others are steps.
pub fn span(run: u64, number: u64) -> Span {
    let job = number.saturating_sub(1) / 10 * 10 + 1;
    let (level, parent) = match number {
        0 => ("run", None),
        _ if number == job => ("job", Some(0)),
        _ => ("step", Some(job)),
    };
    let (id, start) = (|number: u64| (number + 1).to_be_bytes().to_vec(), 1_700_000_000 + job / 50 * 60);
    let mut span = Span {
        trace_id: [(run + 1).to_be_bytes(); 2].concat(),
        span_id: id(number),
        parent_span_id: parent.map(id).unwrap_or_default(),
        start_time_unix_nano: start * 1_000_000_000,
        end_time_unix_nano: (start + if number == 0 { 200_000 } else { 50 }) * 1_000_000_000,
        ..numbered_span(number)
    };
    span.attributes.truncate(8);
    span.attributes.set("pipespan.level", level);
    span.attributes.fill("cicd.pipeline.task.run.result", (level == "step").then_some("success"));
    span
}

fn request(run: u64, numbers: std::ops::Range<u64>) -> (String, Vec<u8>) {
    (PROTOBUF.into(), batch_of(numbers.map(|number| span(run, number)).collect()).protobuf().into())
}

/// 10,000 runs of 100 spans are held, and then all end.
pub fn open_runs() {
    const RUNS: u64 = 10_000;
    let backend = Backend::start(Verdict::Discard);
    let (setup, count) = (completing(&backend), count_spans(&backend));
    let collector = setup.start();
    let url = collector.url("/v1/traces");
    let filled = load::run(&url, 16, RUNS * 10, |n| request(n % RUNS, n / RUNS * 10 + 1..n / RUNS * 10 + 11));
    let (held, began) = (collector.memory_mib("VmHWM"), Instant::now());
    wait_for(&count, 0, &collector);
    load::run(&url, 16, RUNS, |run| request(run, 0..1));
    wait_for(&count, RUNS as usize * 101, &collector);
    println!(
        "held in {:.0} s with a peak of {held:.1} MiB; released in {:.0} s with a peak of {:.1} MiB",
        filled.seconds,
        began.elapsed().as_secs_f64(),
        collector.memory_mib("VmHWM")
    );
}

/// From sending a run's own span, the last to come, until the backend has the whole run.
pub fn large_run() {
    for spans in [1_000, 10_000, 100_000] {
        let time = |_| {
            let backend = Backend::start(Verdict::Discard);
            let (setup, count) = (completing(&backend), count_spans(&backend));
            let collector = setup.start();
            let url = collector.url("/v1/traces");
            load::run(&url, 16, spans / 10, |n| request(0, n * 10 + 1..n * 10 + 11));
            let began = Instant::now();
            load::run(&url, 1, 1, |_| request(0, 0..1));
            wait_for(&count, spans as usize + 1, &collector);
            began.elapsed().as_secs_f64() * 1e3
        };
        println!("{spans} spans: {:.0} ms", quantile(&mut [(); 5].map(time), 0.5));
    }
}
