//! What the exporter writes, and what its sender is told.

use std::time::{Duration, Instant};

use pipespan_core::attributes::Attributes;

use super::*;

/// The sender's limit is part of the promise, so this one test does look at the clock.
#[track_caller]
fn assert_unavailable_in_time(edge: &Collector) {
    let began = Instant::now();
    assert_eq!(send(edge, [99]), 503);
    assert!(began.elapsed() < Duration::from_secs(10), "{:?}", began.elapsed());
}

#[test]
#[ignore = "needs .ci/full"]
fn a_sender_gets_2xx_only_once_every_replica_has_the_data() {
    let mut first = Broker::prepare();
    let (address, backend) = (first.address(Listener::Plain), Backend::start(Verdict::Accept));
    let settings = writing(&address, "replicated") + ", producer: {allow_auto_topic_creation: false";
    let setups = [edge(&format!("{settings}}}")), edge(&format!("{settings}, required_acks: 1}}"))];
    let ([careful, hasty], reader) =
        (setups.each_ref().map(Setup::start), consumer(&reading(&address, "replicated"), &backend));
    let reader = reader.start();
    assert_unavailable_in_time(&careful);
    reader.wait_for_log("Cannot reach the Kafka brokers", 1);

    first.restart();
    first.create("coordinated", (1, 1), &[]);
    assert_unavailable_in_time(&careful);
    assert_eq!(first.committed("replicated"), 0);
    let mut second = first.start_another();
    first.create("replicated", (1, 2), &[("min.insync.replicas", "2")]);
    until("the first 2xx", || send(&careful, [1]) == 200);
    assert_eq!(backend.wait_for_numbers(1)[0], 1);

    second.kill();
    until("a 2xx from the leader alone", || send(&hasty, [2]) == 200);
    assert_unavailable_in_time(&careful);
    first.kill();
    assert_unavailable_in_time(&careful);
    assert_unavailable_in_time(&hasty);
    assert_eq!(careful.metric(&["otelcol_exporter_sent_spans"]), 1.0);
    assert!(careful.metric(&["otelcol_exporter_send_failed_spans"]) >= 4.0);
    for collector in [careful, hasty, reader] {
        collector.stop();
    }
}

#[test]
#[ignore = "needs .ci/full"]
fn what_is_too_large_for_us_or_for_the_broker_is_split() {
    for (topic, ours, theirs) in [("our-limit", 20_000, "1000000"), ("their-limit", 1_000_000, "20000")] {
        BROKER.create(topic, (2, 1), &[("max.message.bytes", theirs)]);
        let setup = edge(&format!("{}, producer: {{max_message_bytes: {ours}}}", writing(&plain(), topic)));
        let edge = setup.start();
        assert_eq!(send(&edge, 1..=300), 200, "{}", edge.log());
        assert_eq!(numbers_in(&BROKER, topic), Vec::from_iter(1..=300));
        assert!(BROKER.messages(topic).iter().all(|it| it.value.as_ref().unwrap().len() < 20_000));

        let mut huge = numbered_span(301);
        huge.attributes.set("log", "x".repeat(30_000));
        let reply = post(&edge.url("/v1/traces"), batch_of(vec![huge]).protobuf());
        assert_eq!(reply.header("content-type", "application/x-protobuf").send().status, 413);
        assert_eq!(send(&edge, [302]), 200);
    }
}

#[test]
#[ignore = "needs .ci/full"]
fn a_stored_queue_sets_aside_the_one_span_that_is_too_large() {
    BROKER.create("one-too-large", (1, 1), &[]);
    let setup = edge(&format!(
        "brokers: ['{}'], traces: {{topic: one-too-large}}, producer: {{max_message_bytes: 20000}}, \
         sending_queue: {{storage: file_storage}}",
        plain()
    ));
    let edge = setup.start_with(&[
        "--set",
        "extensions.file_storage.directory=.",
        "--set",
        "service.extensions=[file_storage]",
    ]);
    let mut spans: Vec<Span> = (1..=9).map(numbered_span).collect();
    spans[4].attributes.set("log", "x".repeat(30_000));
    let request = post(&edge.url("/v1/traces"), batch_of(spans).protobuf());
    assert_eq!(request.header("content-type", "application/x-protobuf").send().status, 200);
    until("the other spans", || edge.metric(&["otelcol_exporter_sent_spans"]) == 8.0);
    assert_eq!(edge.metric(&["pipespan_exporter_set_aside_spans"]), 1.0);
    assert_eq!(numbers_in(&BROKER, "one-too-large"), [1, 2, 3, 4, 6, 7, 8, 9]);
}

#[test]
#[ignore = "needs .ci/full"]
fn new_partitions_are_written_and_read_without_a_restart() {
    BROKER.create("growing", (1, 1), &[]);
    let (backend, often) = (Backend::start(Verdict::Accept), ", metadata: {refresh_interval: 1s}");
    let writer = edge(&(writing(&plain(), "growing") + often + ", partition_traces_by_id: true"));
    let reader = consumer(&(reading(&plain(), "growing") + often), &backend);
    let (writer, reader, mut sent) = (writer.start(), reader.start(), 1);
    assert_eq!(send(&writer, [1]), 200);
    backend.wait_for_spans(1);
    BROKER.grow("growing", 4);
    until("a message in a new partition", || {
        sent += 1;
        assert_eq!(send(&writer, [sent]), 200);
        BROKER.messages("growing").iter().any(|message| message.partition > 0)
    });
    assert_eq!(backend.wait_for_numbers(sent as usize), Vec::from_iter(1..=sent));
    assert_eq!(partitions_of(&reader), 4);
}
