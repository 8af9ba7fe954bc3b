//! No statement and no data can overflow the stack, fill the memory or panic.

use super::*;
use crate::{Level, data::fields_of, functions};

#[test]
fn long_and_deep_statements_are_refused() {
    let nested = |depth| format!("set(cache[\"a\"], {}kind{})", "-(".repeat(depth), ")".repeat(depth));
    edited(&[&nested(32)], span("{}")).unwrap();
    assert!(refusal(&nested(33)).contains("the limit is 32 brackets"));
    assert!(refusal(&format!("set(name, \"{}\")", "é".repeat(40_000))).contains("the limit is 64 KiB"));
}

#[test]
fn a_long_chain_takes_no_stack() {
    let statement = format!("set(kind, kind{}) where true{}", "+1".repeat(15_000), " and true".repeat(3000));
    assert_eq!(edited(&[&statement], span("{}")).unwrap().kind, 15_002);
}

#[test]
fn data_that_would_grow_without_bound_is_refused_in_any_error_mode() {
    let large = Span { name: "a".repeat(1 << 20), ..Span::default() };
    let copies: Vec<_> = (0..200).map(|index| format!("set(attributes[\"{index}\"], name)")).collect();
    for statements in [
        vec![r#"set(name, Concat([name, name], ""))"#; 20],
        vec![r#"replace_pattern(name, ".{64}", name)"#],
        vec![r#"set(cache["a"], [name, cache["a"], cache["a"]])"#; 20],
        copies.iter().map(String::as_str).collect(),
    ] {
        let statements = read(&in_span_context(&statements), Signal::Traces, ErrorMode::Silent).unwrap();
        let error = statements.run(&mut batch_of(vec![large.clone()])).unwrap_err();
        assert!(error.to_string().contains("would grow too large"), "{error}");
    }
    assert!(edited(&[r#"set(cache["a"][9223372036854775807], 1)"#], span("{}")).is_err());
}

#[test]
fn the_cache_of_earlier_items_does_not_count_as_growth() {
    let mut batch = batch_of(vec![Span::default(); 200]);
    batch.traces_mut().unwrap()[0].schema_url = "a".repeat(1 << 20);
    run(r#"['set(span.cache["a"], resource.schema_url)']"#, batch).unwrap();
}

#[test]
fn what_is_removed_from_the_cache_does_not_count_as_growth() {
    for removal in [
        r#"delete_key(span.cache, "a")"#,
        r#"delete_matching_keys(span.cache, "a")"#,
        r#"keep_keys(span.cache, ["b"])"#,
        "limit(span.cache, 0, [])",
        "truncate_all(span.cache, 1)",
    ] {
        let mut batch = batch_of(vec![Span::default(); 200]);
        batch.traces_mut().unwrap()[0].schema_url = "a".repeat(1 << 20);
        run(&format!(r#"['set(span.cache["a"], resource.schema_url)', '{removal}']"#), batch).expect(removal);
    }
}

#[test]
fn a_second_copy_of_a_key_does_not_escape_a_replacement() {
    let attributes =
        ["ok", "token=hunter2"].map(|text| pipespan_core::attributes::attribute("u", text)).into();
    let span = edited(
        &[r#"replace_pattern(attributes["u"], "token=.*", "***")"#],
        Span { attributes, ..Span::default() },
    );
    assert_eq!(span.unwrap().attributes, pairs("{u: ok}"));
}

#[test]
fn a_value_never_nests_too_deeply_to_be_read_again() {
    let yaml = in_span_context(&[r#"set(attributes["a"], {"a": attributes["a"]})"#; 60]);
    let mut batch = batch_of(vec![span("{}")]);
    read(&yaml, Signal::Traces, ErrorMode::Silent).unwrap().run(&mut batch).unwrap();
    let span = spans_of(Batch::from_protobuf(Signal::Traces, batch.protobuf()).unwrap()).remove(0);
    assert_eq!(json_of(span.attributes).to_string().matches('{').count(), 25);
}

const LITERALS: &str = r#"0 1 -1 3 9223372036854775807 -9223372036854775807 2.5 true nil 0x00ff "" "é" "a=1" "(?P<a>.)" "$1"
    "%" "%5.2v%[9]d" "1.5h" "[1]" "key" "upsert" "lower" [] ["a"] {"a":[[1]]} SHA256 start_time attributes attributes["text"]
    attributes["list"] attributes["map"] attributes["int"] cache["a"][2] trace_state["a"] end_time-start_time"#;

fn random_call(random: &mut fastrand::Rng, is_editor: bool, depth: u32) -> String {
    let is_wanted = |it: &&functions::Function| it.name.starts_with(char::is_lowercase) == is_editor;
    let function = random.choice(functions::all().filter(is_wanted).collect::<Vec<_>>()).unwrap();
    let arguments =
        (0..random.usize(function.required()..=function.parameters.len())).map(|_| match random.u8(..6) {
            0 if depth > 0 => random_call(random, false, depth - 1),
            1 => random.choice(fields_of(Level::Span).collect::<Vec<_>>()).unwrap().name.into(),
            _ => random.choice(LITERALS.split_whitespace().collect::<Vec<_>>()).unwrap().into(),
        });
    format!("{}({})", function.name, arguments.collect::<Vec<String>>().join(", "))
}

#[test]
fn no_statement_panics_however_it_is_mangled() {
    let (mut random, mut compiled, span) = (fastrand::Rng::with_seed(7), 0, span(ATTRIBUTES));
    let noise: Vec<char> = "()[]{},.\"\\=<!-*/0xe é\n".chars().collect();
    for round in 0..6000 {
        let statement = match round % 2 {
            0 => random_call(&mut random, true, 1),
            _ => format!(
                "set(attributes[\"a\"], {}) where not (kind < 1 or false)",
                random_call(&mut random, false, 2)
            ),
        };
        let mut characters: Vec<char> = statement.chars().collect();
        for _ in 0..[0, 0, 0, 1, 4][round % 5] {
            let at = random.usize(..characters.len());
            characters.splice(at..at + random.usize(..2), [*random.choice(&noise).unwrap()]);
        }
        let yaml = in_span_context(&[&String::from_iter(characters)]);
        if let Ok(statements) = read(&yaml, Signal::Traces, ErrorMode::Silent) {
            let mut batch = batch_of(vec![span.clone()]);
            statements.run(&mut batch).unwrap();
            assert_eq!(Batch::from_protobuf(Signal::Traces, batch.protobuf()).unwrap().len(), 1, "{yaml}");
            compiled += 1;
        }
    }
    assert!(compiled > 700, "only {compiled} statements were run");
}
