//! The grammar, the operators and the start-up errors.

use super::*;

fn holds(condition: &str) -> bool {
    edited(&[&format!("set(name, \"yes\") where {condition}")], span(ATTRIBUTES)).unwrap().name == "yes"
}

#[test]
fn literals_and_arithmetic_have_their_go_values() {
    assert_values(
        r#"
        "a\"b\\c\n\u00e9\x41\101" -> "a\"b\\c\néAA"
        [1, .5, 1.5e2, nil, true, {"a": [], "a": 2}] -> [1,0.5,150,null,true,{"a":2}]
        0x0aFF -> "Cv8="
        1 + 2 * 3 - -4 -> 11
        (1 + 2) * attributes["int"] -> 21
        -7 / 2 -> -3
        attributes["int"] / 2.0 -> 3.5
        9223372036854775807 + 1 -> -9223372036854775808
        attributes["int"] / 0 -> error
        attributes["float"] / 0.0 -> error
        attributes["missing"] + 1 -> error
        Seconds(end_time - start_time + Duration("1s")) -> 91.5
        UnixSeconds(start_time - Duration("1m")) -> 1699999940
        start_time -> error
        "#,
    );
}

#[test]
fn values_of_different_types_are_only_ever_unequal() {
    for condition in [
        r#"attributes["missing"] != "a" and attributes["missing"] == nil and nil <= nil"#,
        r#"attributes["int"] != "7" and attributes["int"] == 7.0 and attributes["float"] < 3"#,
        r#"not attributes["text"] < 1 and not attributes["text"] >= 1 and "a" < "b" and false < true"#,
        r#"attributes["map"] == {"a": {"c": "x"}, "b": 1} and attributes["list"] != ["a", 1.0]"#,
        r#"not (attributes["list"] <= attributes["list"])"#,
        "parent_span_id != nil and parent_span_id == SpanID(0x0000000000000000) and span_id != 0xabababababababab",
    ] {
        assert!(holds(condition), "{condition}");
    }
}

#[test]
fn not_binds_tighter_than_and_which_binds_tighter_than_or() {
    assert!(holds("true or true and false"));
    assert!(!holds("(true or true) and false"));
    assert!(!holds("not false and false"));
    assert!(holds("((1 + 1) * 2 == 4)"));
}

#[test]
fn what_a_chain_does_not_reach_cannot_fail() {
    assert!(!holds(r#"IsString(attributes["int"]) and HasPrefix(attributes["int"], "7")"#));
    assert!(holds(r#"name == "deploy" or Len(attributes["int"]) > 0"#));
}

#[test]
fn a_missing_key_is_nil_in_a_path_and_an_error_in_a_result() {
    assert_values(
        r#"
        attributes["map"]["a"]["c"] -> "x"
        attributes["map"]["x"]["y"] -> null
        attributes[ToLowerCase("LIST")][attributes["int"] - 6] -> 1
        attributes["list"][2] -> error
        attributes["text"]["a"] -> error
        Split(attributes["text"], "-")[1] -> "42"
        ParseJSON("{}")["a"] -> error
        "#,
    );
}

#[test]
fn a_mistake_is_refused_with_its_place_and_column() {
    let error = read("- set(span.name, \"é\") wher x", Signal::Traces, ErrorMode::Ignore).err();
    assert_eq!(error.unwrap(), "c.yaml:1:3: [0]: column 21: expected `where` or the end");
    for (statement, expected) in [
        ("sett(name, 1)", "column 1: unknown function `sett`; did you mean `set`?"),
        ("set(name, UserAgent(name))", "column 11: pipespan lacks the Go collector's function `UserAgent`"),
        ("set(nmae, 1)", "column 5: unknown path `nmae`; did you mean `name`?"),
        ("set(status, 1)", "pipespan lacks the Go collector's path `span.status`"),
        ("set(log.body, 1)", "the `span` context has no `log`"),
        ("set(resource.cache, {})", "these statements have `span.cache`"),
        (r#"set(name["a"], 1)"#, "column 10: too many keys"),
        ("set(name, 'x')", "column 11: strings take straight double quotes"),
        (r#"set(name, "\d")"#, "column 12: unknown escape"),
        (r#"set(name, "a" + "b")"#, "`Concat` joins strings"),
        ("set(name)", "too few arguments; it is `set(target, value)`"),
        ("set(value = 1, name)", "named arguments come last"),
        (r#"set("a", 1)"#, "expected a path"),
        ("set(kind, SEVERITY_NUMBER_INFO)", "needs the `log` context"),
        ("set(name, 1) where name", "expected a condition"),
        ("Len(name)", "only gives a value"),
        ("set(name, SHA256(1))", "expected a string, found an integer"),
        (r#"merge_maps(cache, cache, "upsret")"#, "did you mean `upsert`?"),
        (r#"limit(cache, 1, ["a", "b"])"#, "more keys to keep than the limit"),
        (
            r#"replace_pattern(name, "(", "")"#,
            "column 23: `regex_pattern` of `replace_pattern`: invalid regular",
        ),
        ("set(name, When((a) => a))", "lacks the Go collector's lambdas"),
    ] {
        assert!(refusal(statement).contains(expected), "{}", refusal(statement));
    }
}

#[test]
fn a_statement_that_yaml_reads_as_a_map_is_told_to_take_quotes() {
    let error = read(r#"- set(span.name, "a: b")"#, Signal::Traces, ErrorMode::Ignore).err().unwrap();
    assert!(error.contains("in single quotes"), "{error}");
}

#[test]
fn no_error_repeats_a_literal_or_a_value() {
    for statement in
        [r#"set(name, "hunter2"#, r#"set(name, Int("hunter2"))"#, r#"keep_matching_keys(cache, "hunter2(")"#]
    {
        assert!(!refusal(statement).contains("hunter2"));
    }
    for value in
        [r#"ParseJSON(attributes["a"])"#, r#"Int(attributes["a"])"#, r#"IsMatch("", attributes["a"])"#]
    {
        let error = edited(&[&format!("set(name, {value})")], span("{a: 'hunter2('}")).unwrap_err();
        assert!(!error.to_string().contains("hunter2") && !error.is_retryable());
    }
}

#[test]
fn every_function_is_in_the_docs() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/ottl.md")).unwrap();
    for function in crate::functions::all() {
        assert!(
            ["(", "`"].iter().any(|end| page.contains(&format!("`{}{end}", function.name))),
            "{}",
            function.name
        );
        assert!(!crate::functions::is_lacking(function.name));
    }
}
