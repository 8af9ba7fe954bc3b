use std::sync::mpsc;

use pipespan_arrow::{
    codec::{BatchStatus, Encoder, Tables},
    stream_path,
};
use pipespan_core::{
    Graph, Signal,
    attributes::attribute,
    config::{ConfigError, FromConfig, Section},
    proto::Span,
    testing::batch_of,
};
use pipespan_harness::{PATIENCE, Verdict, numbered_span, until};
use pipespan_otlp::{
    Destination,
    stream::{Caller, Code, Status},
};
use prost::Message;

use super::*;

struct Peer(Destination);

impl FromConfig for Peer {
    fn read(s: &mut Section<'_>) -> Result<Peer, ConfigError> {
        Destination::grpc(s).map(Peer)
    }
}

/// Streams these messages and ends its side. Returns the ids that were acknowledged, and how the stream ended.
fn call(url: &str, signal: Signal, messages: &[Vec<u8>]) -> (Vec<i64>, Status) {
    let Peer(to) = Peer::from_yaml(&format!("{{endpoint: '{url}', tls: {{insecure: true}}}}")).unwrap();
    let call = async {
        let caller = Caller::new(&Graph::default().context("test"), &to, &stream_path(signal)).unwrap();
        let ((pipe, answers), mut acknowledged) = (caller.open(), Vec::new());
        let frames: Vec<_> = messages.iter().map(|message| caller.frame(message).unwrap()).collect();
        tokio::spawn(async move {
            for frame in frames {
                let _ = pipe.send(frame).await;
            }
        });
        let mut answers = match answers.await {
            Ok(answers) => answers,
            Err(ending) => return (acknowledged, ending),
        };
        loop {
            match answers.next().await.map(|answer| BatchStatus::decode(answer).unwrap()) {
                Ok(answer) => acknowledged.extend((answer.status_code == 0).then_some(answer.batch_id)),
                Err(ending) => return (acknowledged, ending),
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, call).await }).unwrap()
}

/// The messages of one stream, a span each, with an attribute of this length.
fn messages(count: u64, length: usize) -> Vec<Vec<u8>> {
    let mut encoder = Encoder::new(true);
    let span =
        |number| Span { attributes: vec![attribute("a", "x".repeat(length))], ..numbered_span(number) };
    let tables = |number| Tables::of(&batch_of(vec![span(number)]).protobuf()).unwrap();
    (1..=count).map(|number| encoder.encode(&tables(number)).unwrap().1).collect()
}

#[test]
fn a_malformed_message_ends_its_stream_after_the_batches_before_it_are_answered() {
    let backend = Backend::start(Verdict::Accept);
    let (_setup, gateway) = gateway(&backend, &[]);
    let (url, good) = (gateway.url_of("OTLP"), messages(2, 1));
    let (acknowledged, ending) =
        call(&url, Signal::Traces, &[good[0].clone(), b"hunter2".into(), good[1].clone()]);
    assert_eq!((acknowledged, ending.code()), (vec![0], Code::InvalidArgument));

    // The library panics on a schema with no list of columns, among others.
    let (mut random, mut panics) = (fastrand::Rng::with_seed(1), 0);
    while panics < 3 {
        let mut damaged = good[0].clone();
        damaged[random.usize(20..400)] = 0;
        let Err(fault) = pipespan_arrow::codec::Decoder::new(1 << 20, 1 << 20).decode(&damaged) else {
            continue;
        };
        if fault.to_string().contains("could not read it") {
            assert_eq!(call(&url, Signal::Traces, &[damaged]).1.code(), Code::InvalidArgument);
            panics += 1;
        }
    }
    let (acknowledged, ending) = call(&url, Signal::Traces, &good);
    assert_eq!((acknowledged.len(), ending.code()), (2, Code::Ok));
    assert!(!gateway.stop().contains("hunter2"));
}

#[test]
fn streams_of_other_signals_are_unimplemented_so_that_their_senders_turn_to_otlp() {
    let (_setup, gateway) = gateway(&Backend::start(Verdict::Accept), &[]);
    for signal in [Signal::Logs, Signal::Metrics] {
        assert_eq!(call(&gateway.url_of("OTLP"), signal, &[]).1.code(), Code::Unimplemented);
    }
}

#[test]
fn what_is_over_a_limit_ends_the_stream_with_the_name_of_the_setting() {
    let backend = Backend::start(Verdict::Accept);
    for (setting, messages) in [
        ("protocols.grpc.max_recv_msg_size_mib", vec![vec![0; 2 << 20]]),
        ("protocols.arrow.memory_limit_mib", messages(1, 2 << 20)),
        ("admission.request_limit_mib", messages(1, 2 << 20)),
    ] {
        let (_setup, gateway) = gateway(&backend, &[&format!("receivers.otelarrow.{setting}=1")]);
        let (acknowledged, ending) = call(&gateway.url_of("OTLP"), Signal::Traces, &messages);
        assert_eq!((acknowledged, ending.code()), (vec![], Code::ResourceExhausted));
        assert!(ending.message().contains(setting.rsplit('.').next().unwrap()), "{ending}");
    }
}

/// A backend that keeps each request waiting until it is sent a word.
fn held_backend() -> (Backend, mpsc::Receiver<()>, mpsc::Sender<()>) {
    let (backend, (arrive, arrived), (release, released)) =
        (Backend::start(Verdict::Accept), mpsc::channel(), mpsc::channel());
    backend.judge(move |_| {
        let _ = (arrive.send(()), released.recv_timeout(PATIENCE));
        Verdict::Accept
    });
    (backend, arrived, release)
}

#[test]
fn a_slow_pipeline_admits_no_more_than_its_limit() {
    let (backend, _arrived, release) = held_backend();
    let (_setup, gateway) =
        gateway(&backend, &["receivers.otelarrow.admission={request_limit_mib: 1, waiting_limit_mib: 0}"]);
    let url = gateway.url_of("OTLP");
    let sender = std::thread::spawn(move || call(&url, Signal::Traces, &messages(4, 400_000)));
    gateway.wait_for_log("waiting_limit_mib", 1);
    drop(release);
    let (acknowledged, ending) = sender.join().unwrap();
    assert_eq!(
        (acknowledged.len(), ending.code(), backend.wait_for_numbers(2)),
        (2, Code::ResourceExhausted, vec![1, 2])
    );
}

#[test]
fn a_shutdown_waits_for_the_pipeline_and_acknowledges_what_it_took() {
    let (backend, arrived, release) = held_backend();
    let (_setup, mut gateway) = gateway(&backend, &[]);
    let url = gateway.url_of("OTLP");
    let address = url.trim_start_matches("http://").to_owned();
    let sender = std::thread::spawn(move || call(&url, Signal::Traces, &messages(1, 1)));
    arrived.recv_timeout(PATIENCE).unwrap();
    gateway.terminate();
    until("the port to close", || std::net::TcpStream::connect(&address).is_err());
    assert!(!sender.is_finished());
    drop(release);
    assert_eq!((sender.join().unwrap().0, gateway.wait().0), (vec![0], Some(0)));
}
