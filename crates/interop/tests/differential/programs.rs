//! Running either program, sending to it, and taking what it exports.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::{
    client::legacy::{Client, Error},
    rt::TokioExecutor,
};
use pipespan_harness::{Backend, Collector, Setup, Verdict, eventually};
use pipespan_interop::{setup, tool};
use serde_json::Value as Json;

use crate::items::Items;

/// The `service.telemetry` of every configuration here. Go logs its ports, and must not thin those lines out.
pub(crate) const TELEMETRY: &str =
    "{metrics: {level: none}, logs: {encoding: json, sampling: {enabled: false}}}";

/// With no queue, what a request causes has reached the sink before its reply.
pub(crate) const DIRECT: &str = "sending_queue: {enabled: false}, retry_on_failure: {enabled: false}";

const VARIABLES: &[(&str, &str)] = &[
    ("TEXT", "plain words"),
    ("NUMBER", "42"),
    ("FRACTION", "2.50"),
    ("ZEROS", "0123"),
    ("COMMIT", "12e45"),
    ("YES", "true"),
    ("EMPTY", ""),
    ("LIST", "[a, 1]"),
    ("MAP", "{a: 1, b: [x]}"),
    ("MESSAGE", "fix: typo"),
    ("QUOTED", "\"in quotes\""),
    ("SPACED", " 7 "),
    ("NAME", "TEXT"),
    ("AGAIN", "${env:NUMBER}"),
    ("DOLLARS", "pa$$word"),
    ("BRACES", "pa${TEXT}word"),
    ("UNICODE", "größe 日本"),
];

const FILES: &[(&str, &str)] =
    &[("line.txt", "a line\n"), ("number.txt", "12"), ("map.yaml", "{a: '${env:TEXT}'}")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Program {
    Go,
    Pipespan,
}

/// Does the same with Go and with pipespan, side by side.
pub(crate) fn with_both<T: Send>(work: impl Fn(Program) -> T + Sync) -> (T, T) {
    std::thread::scope(|scope| {
        let go = scope.spawn(|| work(Program::Go));
        let ours = work(Program::Pipespan);
        (go.join().unwrap(), ours)
    })
}

impl Program {
    pub(crate) fn setup(self, config: &str) -> Setup {
        let mut setup = VARIABLES.iter().fold(setup(config), |setup, (name, value)| setup.env(name, value));
        FILES.iter().for_each(|(name, text)| setup.write(name, text));
        if self == Program::Go {
            setup = setup.program(tool("otelcol"));
        }
        setup
    }
}

/// The error, if `validate` refuses `config.yaml` with these further arguments.
pub(crate) fn refusal(setup: &Setup, arguments: &[&str]) -> Option<String> {
    let output = setup.run(&[&["validate", "--config", "config.yaml"], arguments].concat());
    (output.code != Some(0)).then(|| output.failure())
}

pub(crate) struct Running {
    pub(crate) collector: Collector,
    /// By receiver and transport.
    urls: HashMap<(String, String), String>,
}

impl Running {
    /// Starts the program, or gives its log if it will not start.
    pub(crate) fn start(setup: &Setup, arguments: &[&str]) -> Result<Running, String> {
        let mut collector = setup.spawn(&[&["--config", "config.yaml"], arguments].concat());
        let outcome = || {
            let log = collector.log();
            let has_failed =
                log.lines().any(|line| line.starts_with("Error: ") || line.starts_with("error: "));
            (has_failed || log.contains("Everything is ready")).then_some((has_failed, log))
        };
        let (has_failed, log) = eventually(|| collector.log(), outcome);
        if has_failed {
            return Err(collector.wait().1.lines().filter(|line| !line.starts_with('{')).collect());
        }
        let listener = |line: &str| {
            let line: Json = serde_json::from_str(line).ok()?;
            let text = |key: &str| line[key].as_str().map(str::to_owned);
            let transport = match line["msg"].as_str()? {
                "Listening for OTLP" => return Some(((text("receiver")?, text("transport")?), text("url")?)),
                "Starting GRPC server" => "grpc",
                "Starting HTTP server" => "http",
                _ => return None,
            };
            Some(((text("otelcol.component.id")?, transport.into()), format!("http://{}", text("endpoint")?)))
        };
        Ok(Running { collector, urls: log.lines().filter_map(listener).collect() })
    }

    pub(crate) fn url(&self, receiver: &str, transport: &str) -> &str {
        &self.urls[&(receiver.into(), transport.into())]
    }
}

/// Sends a request over HTTP/1.1, or over HTTP/2 if it says so. The reply's headers include its trailers.
pub(crate) fn send(request: http::Request<Vec<u8>>) -> Result<http::Response<Bytes>, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let is_http2 = request.version() == http::Version::HTTP_2;
        let client = Client::builder(TokioExecutor::new()).http2_only(is_http2).build_http();
        let reply = client.request(request.map(Full::<Bytes>::from)).await?;
        let (mut head, body) = reply.into_parts();
        let body = body.collect().await.unwrap_or_default();
        head.headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(http::Response::from_parts(head, body.to_bytes()))
    })
}

/// An OTLP/HTTP backend. The path before `/v1` names the output that an item came by.
pub(crate) struct Sink {
    backend: Backend,
    items: Arc<Mutex<Items>>,
}

impl Sink {
    pub(crate) fn start() -> Sink {
        let sink = Sink { backend: Backend::start(Verdict::Discard), items: Arc::default() };
        sink.refuse(None);
        sink
    }

    /// Answers with this verdict from now on, or takes data again for `None`.
    pub(crate) fn refuse(&self, verdict: Option<Verdict>) {
        let items = self.items.clone();
        self.backend.judge(move |received| {
            verdict.clone().unwrap_or_else(|| {
                items.lock().unwrap().add(received.uri.split("/v1/").next().unwrap(), received.batch.clone());
                Verdict::Discard
            })
        });
    }

    /// The settings of an `otlp_http` exporter that sends here.
    pub(crate) fn exporter(&self, output: &str) -> String {
        format!("{{endpoint: '{}{output}', compression: none, {DIRECT}}}", self.backend.url)
    }

    /// What came since the last call.
    pub(crate) fn take(&self) -> Items {
        std::mem::take(&mut self.items.lock().unwrap())
    }
}
