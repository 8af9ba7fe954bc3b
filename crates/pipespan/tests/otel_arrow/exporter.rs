use pipespan_core::{attributes::attribute, proto::Span, testing::batch_of};
use pipespan_harness::{Verdict, generated::assert_same, numbered_span, until};

use super::*;

const STREAMS: &[&str] = &["pipespan_exporter_arrow_streams"];

#[test]
fn spans_cross_on_one_stream_with_every_compression() {
    let backend = Backend::start(Verdict::Accept);
    let (_setup, gateway) = gateway(&backend, &[]);
    let settings = [
        "arrow.zstd.level=1",
        "arrow.zstd.level=10",
        "arrow.payload_compression=none",
        "compression=gzip",
        "compression=none",
    ];
    for (setting, first) in settings.iter().zip((1..).step_by(100)) {
        let (_setup, agent) = agent(&gateway, &[&format!("exporters.otelarrow.{setting}")]);
        assert_eq!(
            [send(&agent, first..first + 50), send(&agent, first + 50..first + 100)],
            [200; 2],
            "{setting}"
        );
        assert_eq!(agent.metric(STREAMS), 1.0);
        agent.stop();
    }
    let received = backend.accepted().into_iter().map(|it| it.batch);
    assert_same([batch_of((1..501).map(numbered_span).collect())], received, "all");
    assert_eq!(accepted(&gateway), [500, 0]);
}

#[test]
fn the_sender_gets_the_verdict_of_the_backend_behind_the_stream() {
    let backend = Backend::start(Verdict::Accept);
    let (_setup, gateway) = gateway(&backend, &[]);
    let (_setup, agent) = agent(&gateway, &[]);
    for (refusal, status) in [(503, 503), (429, 503), (401, 503), (400, 400), (413, 413)] {
        backend.always(Verdict::status(refusal));
        assert_eq!(send(&agent, [1]), status, "{refusal}");
    }
    backend.always(Verdict::Accept);
    assert_eq!((send(&agent, [1]), agent.metric(STREAMS)), (200, 1.0));
}

#[test]
fn a_send_that_times_out_does_not_spoil_the_next() {
    let backend = Backend::start(Verdict::Stall);
    let (_setup, gateway) = gateway(&backend, &[]);
    let (_setup, agent) = agent(&gateway, &["exporters.otelarrow.timeout=2s"]);
    assert_eq!(send(&agent, 1..10), 503);
    until("the first batch", || backend.attempts() == 1);
    backend.always(Verdict::Accept);
    assert_eq!(send(&agent, 10..20), 200);
    assert_eq!((backend.wait_for_numbers(10), accepted(&gateway)), ((10..20).collect(), [10, 0]));
}

#[test]
fn streams_are_renewed_and_reloads_on_either_side_lose_and_repeat_nothing() {
    let backend = Backend::start(Verdict::Accept);
    let (_setup, gateway) = gateway(&backend, &[]);
    let (_setup, agent) = agent(&gateway, &["exporters.otelarrow.arrow.max_stream_lifetime=1s"]);
    let mut sent = 0;
    for (streams, reloaded) in [(2.0, None), (3.0, Some(&gateway)), (4.0, Some(&agent)), (6.0, None)] {
        reloaded.inspect(|it| it.hang_up());
        until("another stream", || {
            sent += 1;
            assert_eq!(send(&agent, [sent]), 200);
            agent.metric(STREAMS) >= streams
        });
    }
    assert_eq!(backend.wait_for_numbers(sent as usize), Vec::from_iter(1..=sent));
    assert_eq!(accepted(&gateway), [sent as usize, 0]);
    // Its stream is still open.
    gateway.stop();
    assert_eq!(send(&agent, [1]), 503);
}

#[test]
fn a_peer_without_arrow_is_sent_otlp_unless_that_is_disabled() {
    let backend = Backend::start(Verdict::Accept);
    let plain = setup("otlp: {protocols: {grpc: {endpoint: '127.0.0.1:0'}}}", &otlp_out(&backend));
    let peer = plain.start();
    let (_setup, willing) = agent(&peer, &[]);
    assert_eq!([send(&willing, [1]), send(&willing, [2])], [200; 2]);
    assert_eq!((willing.metric(STREAMS), willing.metric(&["arrow_fallback_spans"])), (1.0, 2.0));
    let (_setup, unwilling) = agent(&peer, &["exporters.otelarrow.arrow.disable_downgrade=true"]);
    assert_eq!(send(&unwilling, [3]), 404);
    assert_eq!(backend.wait_for_numbers(2), [1, 2]);
}

#[test]
fn logs_and_spans_that_arrow_would_change_arrive_as_otlp() {
    let backend = Backend::start(Verdict::Accept);
    let (_setup, gateway) = gateway(&backend, &[]);
    let (_setup, agent) = agent(&gateway, &[]);
    let odd = batch_of(vec![Span {
        attributes: vec![attribute("a", f64::NAN)],
        end_time_unix_nano: 0,
        ..numbered_span(1)
    }]);
    assert_eq!(post(&agent.url("/v1/traces"), pipespan::json::encode(odd.clone())).send().status, 200);
    assert_same([odd], [backend.accepted().remove(0).batch], "NaN");
    let log = r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"done"}}]}]}]}"#;
    assert_eq!(post(&agent.url("/v1/logs"), log).send().status, 200);
    assert_eq!(pipespan::json::encode(backend.accepted().remove(1).batch), log);
    assert_eq!(accepted(&gateway), [0, 1]);
}

#[test]
fn a_batch_over_the_16_bit_ids_or_the_peers_size_limit_is_cut() {
    let backend = Backend::start(Verdict::Accept);
    let (_setup, gateway) =
        gateway(&backend, &["receivers.otelarrow.protocols.grpc.max_recv_msg_size_mib=1"]);
    let whole = [
        "exporters.otelarrow.sending_queue={wait_for_result: true, enabled: true, batch: {max_size: 0}}",
        "exporters.otelarrow.timeout=1m",
    ];
    let (_setup, agent) = agent(&gateway, &whole);
    let bare = |number: u64| Span { span_id: number.to_be_bytes().into(), ..Span::default() };
    let many = pipespan::json::encode(batch_of((1..=66_000).map(bare).collect()));
    assert_eq!(post(&agent.url("/v1/traces"), many).send().status, 200);
    assert_eq!(accepted(&gateway), [66_000, 0]);
    assert_eq!(send(&agent, 66_001..=72_000), 200);
    assert_eq!(backend.wait_for_numbers(72_000), Vec::from_iter(1..=72_000));
    agent.wait_for_log("max_recv_msg_size_mib", 1);
}

#[test]
fn a_stream_needs_tls_and_a_token_that_is_still_good() {
    let backend = Backend::start(Verdict::Accept);
    let (far, identity) = (
        setup(ARROW_IN, &otlp_out(&backend)),
        rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(),
    );
    far.write("cert.pem", identity.cert.pem());
    far.write("key.pem", identity.signing_key.serialize_pem());
    far.write("tokens", "right\n");
    let gateway = start(
        &far,
        &[
            "receivers.otelarrow.protocols.grpc={tls: {cert_file: cert.pem, key_file: key.pem}, auth: {authenticator: bearertokenauth}}",
            "extensions.bearertokenauth.filename=tokens",
            "service={extensions: [bearertokenauth], telemetry: {metrics: {level: none}}}",
        ],
    );
    let with = |token: &str| {
        let trusted = far.path("cert.pem");
        let settings = format!(
            "{{tls: {{insecure: false, ca_file: {trusted:?}}}, headers: {{authorization: Bearer {token}}}}}"
        );
        agent(
            &gateway,
            &[&format!("exporters.otelarrow={settings}"), "exporters.otelarrow.arrow.max_stream_lifetime=1h"],
        )
    };
    let ((_setup, stranger), (_other, agent)) = (with("wrong"), with("right"));
    assert_eq!([send(&stranger, [1]), send(&agent, [2])], [401, 200]);
    assert_eq!((backend.wait_for_numbers(1), agent.metric(&["arrow_fallback_spans"])), (vec![2], 0.0));
    far.write("tokens", "another\n");
    until("the open stream to be refused", || send(&agent, [3]) == 401);
}

#[test]
fn settings_that_go_refuses_or_that_we_lack_are_refused() {
    let setup =
        setup(ARROW_IN, "otelarrow: {endpoint: 'localhost:4317', arrow: {prioritizer: leastloaded4}}");
    setup.run(&["validate", "--config", "config.yaml"]).success();
    for (setting, words) in [
        ("arrow.zstd.level=11", "from 1 to 10"),
        ("arrow.max_stream_lifetime=500ms", "at least 1s"),
        ("arrow.num_streams=0", "num_streams"),
        ("arrow.payload_compression=gzip", "zstd"),
        ("metadata_keys=[tenant]", "pipespan lacks"),
    ] {
        let setting = format!("exporters.otelarrow.{setting}");
        let error = setup.run(&["validate", "--config", "config.yaml", "--set", &setting]).failure();
        assert!(error.contains(words), "{error}");
    }
}
