use pipespan_core::testing::span_names;

use super::Redaction;
use crate::testing::*;

#[test]
fn a_blocked_value_is_masked_wherever_it_is() {
    for (before, after) in everywhere("card 4111 ok").into_iter().zip(everywhere("card **** ok")) {
        assert_becomes::<Redaction>(r"{allow_all_keys: true, blocked_values: ['4\d{3}']}", before, after);
    }
}

#[test]
fn overlapping_patterns_apply_in_the_listed_order() {
    assert_attributes::<Redaction>(
        "{allow_all_keys: true, blocked_values: [abc, bcd]}",
        "a: abcd",
        "a: '****d'",
    );
    assert_attributes::<Redaction>(
        "{allow_all_keys: true, blocked_values: [bcd, abc]}",
        "a: abcd",
        "a: a****",
    );
}

#[test]
fn each_setting_takes_effect() {
    for (config, before, after) in [
        ("", "a: 1", ""),
        ("allowed_keys: [a]", "a: {c: 1}, b: 2", "a: {c: 1}"),
        ("ignored_keys: [a], ignored_key_patterns: [^b], blocked_values: [x]", "a: x, bb: x", "a: x, bb: x"),
        (
            "allowed_keys: [a, b], blocked_values: [x], allowed_values: [ok]",
            "a: x ok, b: x",
            "a: x ok, b: '****'",
        ),
        ("allowed_keys: [a, k], blocked_key_patterns: [k]", "k: 1, a: {k: [2]}", "k: '****', a: {k: '****'}"),
        ("allowed_keys: [a], blocked_values: ['4+']", "a: 441", "a: 441"),
        (
            "allowed_keys: [a, b], blocked_values: ['4+'], redact_all_types: true",
            "a: 441, b: 1",
            "a: '****1', b: 1",
        ),
        ("allowed_keys: [a], blocked_values: ['x*'], masking_string: $0", "a: axb", "a: a$0b"),
        ("allowed_keys: [a], blocked_values: [x], masking_string: ''", "a: x", "a: '****'"),
    ] {
        assert_attributes::<Redaction>(&format!("{{{config}}}"), before, after);
    }
}

#[test]
fn hashes_agree_with_those_of_python() {
    for (function, start, length) in [
        ("md5", "900150983cd24fb0", 32),
        ("sha1", "a9993e364706816a", 40),
        ("sha3", "3a985da74fe225b2", 64),
        ("hmac-sha256", "ae0c0e4a2340cf50", 64),
        ("hmac-sha512", "22be598dd2e4425a", 128),
    ] {
        let config =
            format!("{{blocked_values: [abc], hash_function: {function}, hmac_key: {}}}", "k".repeat(64));
        let name = span_names(run::<Redaction>(&config, traces(vec![span("abc", "")]))).remove(0);
        assert_eq!((&name[..16], name.len()), (start, length));
    }
}

#[test]
fn the_summary_adds_to_an_earlier_one() {
    assert_attributes::<Redaction>(
        "{allowed_keys: [m], ignored_keys: [i], blocked_values: [x], summary: debug}",
        "redaction.redacted.keys: c, redaction.redacted.count: 1, z: 1, a: 1, m: x, i: x",
        "redaction.redacted.keys: 'a,c,z', redaction.redacted.count: 3, m: '****', i: x, \
            redaction.masked.keys: m, redaction.masked.count: 1, redaction.ignored.count: 1",
    );
}

#[test]
fn a_summary_is_not_redacted_or_counted_by_the_next_pass() {
    let earlier = "redaction.masked.keys: k, redaction.allowed.count: 2";
    let config = "{blocked_key_patterns: [keys], summary: info}";
    assert_attributes::<Redaction>(config, earlier, "redaction.masked.keys: k");
    assert_attributes::<Redaction>("allow_all_keys: false", earlier, "");
    assert_attributes::<Redaction>(
        "{blocked_values: [k], summary: info}",
        earlier,
        "redaction.masked.keys: '****'",
    );
}

#[test]
fn a_log_body_keeps_only_allowed_keys_and_its_numbers_are_masked() {
    assert_becomes::<Redaction>(
        "{allowed_keys: [a], blocked_values: ['41'], summary: debug}",
        log("{a: {a: [1, 411], b: 2}, b: 3}", ""),
        log(
            "{a: {a: [1, '****1']}}",
            "redaction.body.redacted.keys: 'a.b,b', redaction.body.redacted.count: 2, \
                redaction.body.masked.keys: 'a.a.[1]', redaction.body.masked.count: 1",
        ),
    );
}

#[test]
fn settings_that_would_not_protect_are_refused() {
    assert_refused::<Redaction>("{hash_function: hmac-sha256, hmac_key: short}", "at least 32 bytes");
    assert_refused::<Redaction>("{hash_function: md5, masking_string: x}", "cannot be used with");
    assert_refused::<Redaction>("url_sanitizer: {enabled: true}", "pipespan lacks");
    assert_refused::<Redaction>("blocked_value: [x]", "did you mean `blocked_values`?");
}
