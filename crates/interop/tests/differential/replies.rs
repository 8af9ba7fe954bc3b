//! What the `otlp` receivers answer, and pass on, for odd and bad requests.
//!
//! A case is `METHOD PATH | WORD | WORD | BODY`, where the method `GRPC` makes a gRPC call. A word is a header,
//! `backend STATUS` for the answer of the backend, or a step that the body goes through. A body is `input`
//! (generated spans as protobuf), `hex DIGITS`, `spaces COUNT`, or text.

use http::{Request, Version};
use pipespan_core::Signal;
use pipespan_harness::Verdict;
use pipespan_net::{Compression, server::header_text};

use crate::{
    cases::{self, Report, unless_equal},
    inputs::Input,
    items::differences,
    programs::{Running, Sink, TELEMETRY, send, with_both},
};

fn request(text: &str, running: &Running, input: &Input) -> (Request<Vec<u8>>, Option<Verdict>) {
    let words: Vec<&str> = text.split(" | ").collect();
    let [first, words @ .., body] = &words[..] else { panic!("{text} has no body") };
    let mut body = match body.split_once(' ').unwrap_or((body, "")) {
        ("input", _) => input.protobuf.clone(),
        ("hex", digits) => hex::decode(digits.replace(' ', "")).unwrap(),
        ("spaces", count) => vec![b' '; count.parse().unwrap()],
        _ => body.as_bytes().into(),
    };
    let mut request = match first.split_once(' ').unwrap() {
        ("GRPC", path) => {
            let path = Signal::named(path).map_or(path.into(), pipespan_otlp::grpc_path);
            let url = format!("{}{path}", running.url("otlp", "grpc"));
            Request::post(url).version(Version::HTTP_2).header("te", "trailers")
        }
        (method, path) => {
            Request::builder().method(method).uri(format!("{}{path}", running.url("otlp", "http")))
        }
    };
    let mut verdict = None;
    for word in words {
        match word.split_once(' ').unwrap() {
            ("backend", "throttles") => verdict = Some(Verdict::Throttle(7)),
            ("backend", status) => verdict = Some(Verdict::status(status.parse().unwrap())),
            ("frame", flag) => {
                body = [&[flag.parse().unwrap()][..], &(body.len() as u32).to_be_bytes(), &body].concat();
            }
            ("cut", bytes) => body.truncate(body.len() - bytes.parse::<usize>().unwrap()),
            ("compress", name) => {
                let compression = Compression::named(Compression::HTTP, name.as_bytes()).unwrap();
                compression.compress(&std::mem::take(&mut body), None, &mut body).unwrap();
            }
            (header, value) => request = request.header(header.strip_suffix(':').unwrap(), value),
        }
    }
    (request.body(body).unwrap(), verdict)
}

/// All of a reply that a sender acts on. The words of a message are each program's own.
fn gist(reply: &http::Response<bytes::Bytes>) -> String {
    let header = |name| header_text(reply.headers(), name);
    let media_type = header("content-type").split(';').next().unwrap();
    if reply.version() == Version::HTTP_2 {
        // A gRPC client takes a bare 404 for UNIMPLEMENTED.
        let code = if reply.status() == 404 { "12" } else { header("grpc-status") };
        let details = header("grpc-status-details-bin");
        return format!("delay {}, code {code}", details.len() > 40);
    }
    let code = match media_type {
        _ if reply.status().is_success() => "0".into(),
        "application/json" => {
            serde_json::from_slice::<serde_json::Value>(reply.body()).unwrap()["code"].to_string()
        }
        // The first field of a `google.rpc.Status`.
        "application/x-protobuf" => reply.body()[1].to_string(),
        _ => "none".into(),
    };
    let has_delay = !header("retry-after").is_empty();
    format!("{} {media_type}, delay {has_delay}, code {code}", reply.status().as_u16())
}

/// `server` has further settings for both protocols.
fn compare(file: &str, signals: &[Signal], server: &str) {
    let lists = "{receivers: [otlp], exporters: [otlp_http]}";
    let pipelines: String = signals.iter().map(|signal| format!("{signal}: {lists}, ")).collect();
    let (cases, input) = (cases::read(file), Input::named("traces"));
    let (go, ours) = with_both(|program| {
        let sink = Sink::start();
        let setup = program.setup(&format!(
            "receivers:
  otlp:
    protocols:
      http: {{endpoint: '127.0.0.1:0', max_request_body_size: 100000, {server}}}
      grpc: {{endpoint: '127.0.0.1:0', max_recv_msg_size_mib: 1, {server}}}
exporters: {{otlp_http: {}}}
extensions: {{bearertokenauth: {{tokens: [first, second]}}}}
service: {{telemetry: {TELEMETRY}, extensions: [bearertokenauth], pipelines: {{{pipelines}}}}}",
            sink.exporter("")
        ));
        let running = Running::start(&setup, &[]).unwrap();
        let outcome = |case: &cases::Case| {
            let (request, verdict) = request(&case.text, &running, &input);
            sink.refuse(verdict);
            (send(request).as_ref().map_or_else(|_| "no reply".into(), gist), sink.take())
        };
        Vec::from_iter(cases.iter().map(outcome))
    });
    let mut report = Report::default();
    for ((case, go), ours) in cases.iter().zip(go).zip(ours) {
        let effect = match go.1.len() {
            _ if !go.0.ends_with("code 0") => "refused",
            0 => "dropped",
            _ => "",
        };
        report.judge(
            case,
            effect,
            if go.0 == ours.0 { differences(&go.1, &ours.1) } else { unless_equal(&go.0, &ours.0) },
        );
    }
    report.finish();
}

#[test]
#[ignore = "needs .ci/full"]
fn bad_requests_get_the_same_replies() {
    compare("replies", Signal::ALL, "");
}

#[test]
#[ignore = "needs .ci/full"]
fn json_is_read_alike() {
    compare("json", Signal::ALL, "");
}

#[test]
#[ignore = "needs .ci/full"]
fn a_guarded_receiver_of_traces_refuses_alike() {
    compare("guarded", &[Signal::Traces], "auth: {authenticator: bearertokenauth}");
}
