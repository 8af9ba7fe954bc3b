//! Two real binaries joined by OTel Arrow, and streams written by hand.
#![cfg(feature = "arrow")]
#![allow(clippy::unwrap_used)]

mod exporter;
mod receiver;

use pipespan_harness::{Backend, Collector, Setup, post, request_of};

/// With no queue and no retries, a sender gets the backend's own verdict.
const DIRECT: &str = "sending_queue: {enabled: false}, retry_on_failure: {enabled: false}";

fn setup(receivers: &str, exporters: &str) -> Setup {
    Setup::new(env!("CARGO_BIN_EXE_pipespan"), &config(receivers, exporters))
}

/// One receiver and one exporter, each written as `id: settings`, for traces and logs.
fn config(receiver: &str, exporter: &str) -> String {
    let [from, to] = [receiver, exporter].map(|it| it.split(':').next().unwrap());
    let pipeline = format!("{{receivers: [{from}], exporters: [{to}]}}");
    format!(
        "receivers: {{{receiver}}}\nexporters: {{{exporter}}}\nservice: {{pipelines: {{traces: {pipeline}, logs: {pipeline}}}}}\n"
    )
}

const ARROW_IN: &str = "otelarrow: {protocols: {grpc: {endpoint: '127.0.0.1:0'}}}";

fn otlp_out(backend: &Backend) -> String {
    format!("otlp_http: {{endpoint: '{}', {DIRECT}}}", backend.url)
}

#[track_caller]
fn start(setup: &Setup, settings: &[&str]) -> Collector {
    setup.start_with(&settings.iter().flat_map(|setting| ["--set", setting]).collect::<Vec<_>>())
}

/// Takes Arrow, and sends to `backend`.
fn gateway(backend: &Backend, settings: &[&str]) -> (Setup, Collector) {
    let setup = setup(ARROW_IN, &otlp_out(backend));
    let collector = start(&setup, settings);
    (setup, collector)
}

/// Takes OTLP/HTTP, and sends Arrow to `peer`.
fn agent(peer: &Collector, settings: &[&str]) -> (Setup, Collector) {
    let exporter =
        format!("otelarrow: {{endpoint: '{}', tls: {{insecure: true}}, {DIRECT}}}", peer.url_of("OTLP"));
    let setup = setup("otlp: {protocols: {http: {endpoint: '127.0.0.1:0'}}}", &exporter);
    let collector = start(&setup, settings);
    (setup, collector)
}

fn send(agent: &Collector, numbers: impl IntoIterator<Item = u64>) -> u16 {
    post(&agent.url("/v1/traces"), request_of(numbers)).send().status
}

/// The spans that a gateway accepted over Arrow, and as OTLP.
fn accepted(gateway: &Collector) -> [usize; 2] {
    ["\"arrow\"", "\"grpc\""]
        .map(|transport| gateway.metric(&["receiver_accepted_spans", transport]) as usize)
}
