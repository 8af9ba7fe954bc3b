//! Each program exports to the other, and both group, refuse and write data alike.

use pipespan_core::Signal;
use pipespan_harness::{Backend, Setup, Verdict, post, until};

use crate::{
    inputs::Input,
    items::{Items, differences},
    programs::{DIRECT, Program, Running, Sink, TELEMETRY, with_both},
};

const HTTP: &str = "http: {endpoint: '127.0.0.1:0'}";

/// A program with one pipeline for each signal.
fn relay(program: Program, protocols: &str, processor: &str, exporter: &str) -> (Running, Setup) {
    let id = |component: &str| component.split(':').next().unwrap().to_owned();
    let lists =
        format!("{{receivers: [otlp], processors: [{}], exporters: [{}]}}", id(processor), id(exporter));
    let setup = program.setup(&format!(
        "receivers: {{otlp: {{protocols: {{{protocols}}}}}}}\nprocessors: {{{processor}}}\nexporters: {{{exporter}}}
service: {{telemetry: {TELEMETRY}, pipelines: {{traces: {lists}, metrics: {lists}, logs: {lists}}}}}"
    ));
    (Running::start(&setup, &[]).unwrap(), setup)
}

fn inputs() -> Vec<Input> {
    Signal::ALL.iter().map(|signal| Input::named(signal.name())).collect()
}

fn deliver(running: &Running, input: &Input) -> u16 {
    post(&format!("{}/v1/{}", running.url("otlp", "http"), input.signal), &input.json).send().status
}

#[track_caller]
fn assert_same(go: &Items, ours: &Items, what: &str) {
    let found = differences(go, ours);
    assert!(
        found.is_empty() && go.len() > 0,
        "{what}\n{}",
        String::from_iter(found.into_iter().map(|it| it.1))
    );
}

#[test]
#[ignore = "needs .ci/full"]
fn each_program_exports_to_the_other_in_every_encoding() {
    let mut ways = Vec::from(
        ["none", "gzip", "zstd", "snappy"]
            .map(|name| ("grpc", format!("compression: {name}, tls: {{insecure: true}}"))),
    );
    for name in ["none", "gzip", "zstd", "zlib", "deflate", "snappy", "x-snappy-framed", "lz4"] {
        ways.extend(
            ["proto", "json"].map(|encoding| ("http", format!("compression: {name}, encoding: {encoding}"))),
        );
    }
    let mut inputs = inputs();
    inputs.push(Input::named("traces:values"));
    with_both(|sender| {
        let (sink, taker) =
            (Sink::start(), if sender == Program::Go { Program::Pipespan } else { Program::Go });
        let protocols = format!("{HTTP}, grpc: {{endpoint: '127.0.0.1:0'}}");
        let (taker, _folder) = relay(taker, &protocols, "", &format!("otlp_http: {}", sink.exporter("")));
        for (transport, settings) in &ways {
            let url = taker.url("otlp", transport);
            let exporter = format!("otlp_{transport}: {{endpoint: '{url}', {settings}, {DIRECT}}}");
            let (running, _folder) = relay(sender, HTTP, "", &exporter);
            for input in &inputs {
                let what = format!("{} from {sender:?} by {exporter}", input.signal);
                assert_eq!(deliver(&running, input), 200, "{what}\n{}", running.collector.log());
                assert_same(&input.items, &sink.take(), &what);
            }
        }
    });
}

#[test]
#[ignore = "needs .ci/full"]
fn batch_joins_and_splits_requests_and_loses_nothing() {
    let inputs = inputs();
    let (go, ours) = with_both(|program| {
        let backend = Backend::start(Verdict::Accept);
        let exporter = format!("otlp_http: {{endpoint: '{}'}}", backend.url);
        let batch = "batch: {send_batch_size: 36, send_batch_max_size: 36, timeout: 1h}";
        let (running, _folder) = relay(program, HTTP, batch, &exporter);
        inputs
            .iter()
            .flat_map(|input| [input; 3])
            .for_each(|input| assert_eq!(deliver(&running, input), 200));
        running.collector.stop();
        let (mut items, received) = (Items::default(), backend.accepted());
        received.iter().for_each(|request| items.add("", request.batch.clone()));
        assert_eq!(received.iter().map(|request| request.batch.len()).max(), Some(36), "{program:?}");
        items
    });
    assert_eq!(go.len(), 3 * inputs.iter().map(|input| input.items.len()).sum::<usize>());
    assert_same(&go, &ours, "batch");
}

#[test]
#[ignore = "needs .ci/full"]
fn memory_limiter_asks_for_a_retry_over_its_limit() {
    let input = Input::named("traces");
    with_both(|program| {
        let (running, _folder) =
            relay(program, HTTP, "memory_limiter: {check_interval: 10ms, limit_mib: 1}", "nop: ");
        until("a 503", || deliver(&running, &input) == 503);
    });
}

#[test]
#[ignore = "needs .ci/full"]
fn the_file_exporters_write_the_same_json() {
    let mut inputs = inputs();
    inputs.push(Input::named("logs:values"));
    let (go, ours) = with_both(|program| {
        let (running, folder) = relay(program, HTTP, "", "file: {path: out.json}");
        inputs.iter().for_each(|input| assert_eq!(deliver(&running, input), 200));
        running.collector.stop();
        let mut items = Items::default();
        folder.read("out.json").lines().for_each(|line| items.add_json("", line));
        items
    });
    assert_same(&go, &ours, "file");
}
