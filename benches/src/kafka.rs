//! An edge and a consumer on either side of a real broker, and what they need for a million runs a day.

use pipespan::{Batch, attributes::attribute, proto::Resource, testing::batch_of};
use pipespan_harness::{Backend, Collector, Verdict};
use pipespan_interop::kafka::{Broker, Listener};

use crate::{
    load,
    queue::{count_spans, wait_for},
    runs::{PROTOBUF, span},
    setup,
};

const RUNS: u64 = 5_000;
const SPANS_A_RUN: u64 = 100;
const PARTITIONS: i32 = 12;
const RUNS_A_DAY: f64 = 1e6;
/// The busiest hour against the day's mean.
const PEAK: f64 = 5.0;

/// One whole run, of one of 500 repositories. Its text is random, so that compression is not flattered.
fn request(run: u64) -> (String, Vec<u8>) {
    let spans = (0..SPANS_A_RUN).map(|number| {
        let mut span = span(run, number);
        span.attributes
            .splice(..8, pipespan_harness::numbered_span(run * SPANS_A_RUN + number).attributes.drain(..8));
        span
    });
    let mut groups = batch_of(spans.collect()).into_traces();
    let attributes = vec![attribute("vcs.repository.name", format!("repository-{}", run % 500))];
    groups[0].resource = Some(Resource { attributes, ..Resource::default() });
    (PROTOBUF.into(), Batch::from(groups).protobuf().into())
}

/// Prints the figures of a collector that has handled every span, and the cores that it would need.
fn report(what: &str, collector: &Collector) {
    let rate = (RUNS * SPANS_A_RUN) as f64 / collector.metric(&["otelcol_process_cpu_seconds"]);
    let at_peak = RUNS_A_DAY * SPANS_A_RUN as f64 / 86_400.0 * PEAK;
    println!(
        "{what}: {rate:.0} spans a CPU-second, with a peak of {:.1} MiB; {at_peak:.0} / {rate:.0} = {:.2} cores",
        collector.memory_mib("VmHWM"),
        at_peak / rate
    );
}

pub fn edge_and_consumer() {
    let mean = RUNS_A_DAY * SPANS_A_RUN as f64 / 86_400.0;
    println!(
        "{RUNS_A_DAY} runs a day of {SPANS_A_RUN} spans are {mean:.0} spans a second, and {:.0} at {PEAK} times that",
        mean * PEAK
    );
    let broker = Broker::start();
    broker.create("otlp_spans", (PARTITIONS, 1), &[]);
    let address = broker.address(Listener::Plain);
    let edge = setup(&format!(
        "
receivers: {{otlp: {{protocols: {{http: {{endpoint: '127.0.0.1:0'}}}}}}}}
processors: {{secrets: , cicd: }}
exporters:
  kafka:
    brokers: ['{address}']
    partition_traces_by_repository: true
    producer: {{compression: zstd}}
    sending_queue: {{enabled: false}}
service: {{pipelines: {{traces: {{receivers: [otlp], processors: [secrets, cicd], exporters: [kafka]}}}}}}
"
    ));
    let collector = edge.start();
    load::run(&collector.url("/v1/traces"), 16, RUNS, request);
    report("edge (secrets, cicd, zstd)", &collector);
    drop(collector);

    for (what, processors, queue) in [
        ("consumer that only forwards", "", "enabled: false"),
        ("consumer (cicd_runs and a queue, both on disk)", "cicd_runs", "storage: file_storage"),
    ] {
        let backend = Backend::start(Verdict::Discard);
        let (count, url) = (count_spans(&backend), &backend.url);
        let consumer = setup(&format!(
            "
extensions: {{file_storage: {{directory: data, create_directory: true}}}}
receivers: {{kafka: {{brokers: ['{address}'], group_id: 'reader-{processors}'}}}}
processors: {{cicd_runs: {{storage: file_storage, settle: 0s}}}}
exporters: {{otlp_http: {{endpoint: '{url}', compression: none, sending_queue: {{{queue}}}}}}}
service:
  extensions: [file_storage]
  pipelines: {{traces: {{receivers: [kafka], processors: [{processors}], exporters: [otlp_http]}}}}
"
        ));
        let (collector, began) = (consumer.start(), std::time::Instant::now());
        wait_for(&count, (RUNS * SPANS_A_RUN) as usize, &collector);
        report(&format!("{what}, in {:.1} s", began.elapsed().as_secs_f64()), &collector);
    }

    let stored: u64 =
        (0..PARTITIONS).map(|it| broker.segment("otlp_spans", it).metadata().unwrap().len()).sum();
    let (in_kafka, as_sent) = (stored as f64 / RUNS as f64, request(0).1.len() as f64);
    println!(
        "a run is {as_sent:.0} bytes, and {in_kafka:.0} in Kafka: {:.1} GiB a day for each replica",
        in_kafka * RUNS_A_DAY / f64::from(1 << 30)
    );
    let open = RUNS_A_DAY / 86_400.0 * PEAK * 900.0;
    println!(
        "runs of 15 minutes: {open:.0} are open at the peak, at most {:.0} MiB held over all consumers",
        open * as_sent / f64::from(1 << 20)
    );
}
