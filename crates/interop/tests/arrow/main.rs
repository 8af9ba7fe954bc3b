//! Go's `otelarrow` receiver and exporter on the other side of our streams.
#![cfg(feature = "arrow")]
#![allow(clippy::unwrap_used)]

use std::{
    collections::BTreeSet,
    net::TcpStream,
    process::Command,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use pipespan_core::{Batch, Signal};
use pipespan_harness::{
    Backend, Collector, Setup, Verdict,
    generated::{Values, assert_same, traces},
    post, request_of, until,
};
use pipespan_interop::{Server, free_ports, setup, tool};
use serde_json::json;

const DIRECT: &str = "sending_queue: {enabled: false}, retry_on_failure: {enabled: false}, timeout: 1m";

fn start(receiver: &str, exporter: &str) -> (Setup, Collector) {
    let [from, to] = [receiver, exporter].map(|it| it.split(':').next().unwrap());
    let pipeline = format!("{{receivers: [{from}], exporters: [{to}]}}");
    let setup = setup(&format!(
        "receivers: {{{receiver}}}\nexporters: {{{exporter}}}\nservice: {{pipelines: {{traces: {pipeline}, logs: {pipeline}}}}}"
    ));
    let collector = setup.start();
    (setup, collector)
}

/// A pipespan that takes OTLP/HTTP, and exports to this port as `otelarrow` with these settings.
fn agent(port: u16, settings: &str) -> (Setup, Collector) {
    let exporter =
        format!("otelarrow: {{endpoint: '127.0.0.1:{port}', tls: {{insecure: true}}, {settings}}}");
    start("otlp: {protocols: {http: {endpoint: '127.0.0.1:0'}}}", &exporter)
}

/// A pipespan that takes Arrow and OTLP/gRPC on this port, and answers when the backend has the data.
fn gateway(port: u16, backend: &Backend) -> (Setup, Collector) {
    let receiver = format!("otelarrow: {{protocols: {{grpc: {{endpoint: '127.0.0.1:{port}'}}}}}}");
    start(&receiver, &format!("otlp_http: {{endpoint: '{}', {DIRECT}}}", backend.url))
}

/// Go's receiver on one port, joined with no queue to Go's exporter to another.
fn go(from: u16, to: u16, arrow: serde_json::Value) -> Server {
    go_with(json!({}), from, to, arrow)
}

fn go_with(admission: serde_json::Value, from: u16, to: u16, arrow: serde_json::Value) -> Server {
    let receiver =
        json!({"admission": admission, "protocols": {"grpc": {"endpoint": format!("127.0.0.1:{from}")}}});
    let exporter = json!({
        "endpoint": format!("127.0.0.1:{to}"), "tls": {"insecure": true}, "arrow": arrow, "timeout": "20s",
        "sending_queue": {"enabled": false}, "retry_on_failure": {"enabled": false},
    });
    let server = Server::start(
        Command::new(tool("otelcol-arrow")).args([receiver, exporter].map(|it| it.to_string())).env_clear(),
    );
    until("Go's receiver", || TcpStream::connect(("127.0.0.1", from)).is_ok());
    server
}

/// Sends generated batches one by one, checks each at the backend, and returns how many spans they held.
fn check_generated(agent: &Collector, backend: &Backend, values: Values) -> f64 {
    let mut spans = 0;
    for seed in 0..300 {
        let mut batch = traces(
            seed,
            if seed % 30 == 0 { 400 } else { 8 },
            if seed % 2 == 0 { Values::Usual } else { values },
        );
        let before = backend.accepted().len();
        let reply = post(&agent.url("/v1/traces"), batch.protobuf())
            .header("content-type", "application/x-protobuf")
            .send();
        assert_eq!(reply.status, 200, "seed {seed}: {}", reply.body);
        spans += batch.len();
        let received = backend.accepted().into_iter().skip(before).map(|it| it.batch);
        assert_same([batch], received, &format!("seed {seed}"));
    }
    spans as f64
}

#[test]
#[ignore = "needs .ci/full"]
fn go_reads_our_streams_as_we_wrote_them() {
    for arrow in ["{max_stream_lifetime: 1s}", "{payload_compression: none, zstd: {level: 10}}"] {
        let ([middle, last], backend) = (free_ports(), Backend::start(Verdict::Accept));
        let (_gateway, _go) = (gateway(last, &backend), go(middle, last, json!({"disabled": true})));
        let (_setup, agent) = agent(middle, &format!("{DIRECT}, arrow: {arrow}"));
        let spans = check_generated(&agent, &backend, Values::Blanks);
        assert!(agent.metric(&["arrow_fallback_spans"]) < spans / 4.0);
        let log = agent.stop();
        assert!(!log.contains("stream failed") && !log.contains("does not take"), "{log}");
    }
}

#[test]
#[ignore = "needs .ci/full"]
fn we_read_streams_from_go_as_it_wrote_them() {
    for arrow in
        [json!({"max_stream_lifetime": "1s"}), json!({"payload_compression": "none", "zstd": {"level": 1}})]
    {
        let ([middle, last], backend) = (free_ports(), Backend::start(Verdict::Accept));
        let ((_setup, gateway), _go) = (gateway(last, &backend), go(middle, last, arrow));
        let (_setup, agent) = agent(middle, &format!("{DIRECT}, arrow: {{disabled: true}}"));
        let spans = check_generated(&agent, &backend, Values::Floats);
        assert_eq!(gateway.metric(&["receiver_accepted_spans", "\"arrow\""]), spans);
    }
}

#[test]
#[ignore = "needs .ci/full"]
fn go_hears_our_refusals_outlives_our_reload_and_sends_logs_as_otlp() {
    let ([middle, last], backend) = (free_ports(), Backend::start(Verdict::Accept));
    let ((_setup, gateway), _go) = (gateway(last, &backend), go(middle, last, json!({})));
    let (_setup, agent) = agent(middle, DIRECT);
    let send = |number| post(&agent.url("/v1/traces"), request_of([number])).send().status;
    for status in [503, 400] {
        backend.always(Verdict::status(status));
        assert_eq!(send(1), status);
    }
    backend.always(Verdict::Accept);
    gateway.hang_up();
    assert!((1..=50).all(|number| send(number) == 200));
    assert_eq!(backend.wait_for_numbers(50), Vec::from_iter(1..=50));

    let log = r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"done"}}]}]}]}"#;
    assert_eq!(post(&agent.url("/v1/logs"), log).send().status, 200);
    let last: Batch = backend.accepted().pop().unwrap().batch;
    assert_eq!((last.signal(), last.len()), (Signal::Logs, 1));
}

#[test]
#[ignore = "needs .ci/full"]
fn a_batch_that_go_is_too_busy_for_may_be_sent_again() {
    let ([middle, last], backend) = (free_ports(), Backend::start(Verdict::Stall));
    let admission = json!({"request_limit_mib": 1, "waiting_limit_mib": 0});
    let _peers = (gateway(last, &backend), go_with(admission, middle, last, json!({"disabled": true})));
    let [(_setup, first), (_other, second)] = [(); 2].map(|()| agent(middle, DIRECT));
    let held = post(&first.url("/v1/traces"), request_of(1..=900));
    std::thread::spawn(move || held.try_send());
    until("the first batch", || backend.attempts() > 0);
    assert_eq!(post(&second.url("/v1/traces"), request_of(1..=900)).send().status, 429);
}

/// Sends through an agent with a queue while `peer` is killed and started again, each time with batches unanswered.
fn nothing_acknowledged_is_lost<Peer>(port: u16, backend: &Backend, peer: impl Fn() -> Peer) {
    let settings = "retry_on_failure: {initial_interval: 20ms, max_interval: 200ms}, timeout: 1m, \
        sending_queue: {batch: {flush_timeout: 10ms, min_size: 20, max_size: 20}}, arrow: {num_streams: 2}";
    let (_setup, agent) = agent(port, settings);
    let (acknowledged, is_done, url) = (AtomicU64::new(0), AtomicBool::new(false), agent.url("/v1/traces"));
    let mut running = Some(peer());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // The bound ends the loop if the test has failed.
            while !is_done.load(Relaxed) && acknowledged.load(Relaxed) < 50_000 {
                let last = acknowledged.load(Relaxed);
                if post(&url, request_of(last + 1..=last + 5)).send().status == 200 {
                    acknowledged.store(last + 5, Relaxed);
                }
            }
        });
        for _ in 0..3 {
            let kept = backend.accepted().len();
            until("the stream to flow", || backend.accepted().len() >= kept + 5);
            let stalled = || backend.attempts().saturating_sub(backend.accepted().len());
            let before = stalled();
            backend.always(Verdict::Stall);
            until("batches with no answer", || stalled() >= before + 2);
            drop(running.take());
            backend.always(Verdict::Accept);
            running = Some(peer());
        }
        is_done.store(true, Relaxed);
    });
    let wanted = acknowledged.into_inner();
    until("every acknowledged span", || {
        BTreeSet::from_iter(backend.wait_for_numbers(wanted as usize)) == (1..=wanted).collect()
    });
    assert!(backend.attempts() > backend.accepted().len() && agent.metric(&["arrow_streams"]) >= 4.0);
    assert_eq!(agent.metric(&["arrow_fallback_spans"]) + agent.metric(&["send_failed_spans"]), 0.0);
}

#[test]
#[ignore = "needs .ci/full"]
fn nothing_acknowledged_is_lost_when_the_go_receiver_is_killed_mid_stream() {
    let ([middle, last], backend) = (free_ports(), Backend::start(Verdict::Accept));
    let _gateway = gateway(last, &backend);
    nothing_acknowledged_is_lost(middle, &backend, || go(middle, last, json!({"disabled": true})));
}

#[test]
#[ignore = "needs .ci/full"]
fn nothing_acknowledged_is_lost_when_our_receiver_is_killed_mid_stream() {
    let ([port], backend) = (free_ports(), Backend::start(Verdict::Accept));
    nothing_acknowledged_is_lost(port, &backend, || gateway(port, &backend));
}
