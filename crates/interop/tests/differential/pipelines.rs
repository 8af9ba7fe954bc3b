//! Cases that put data through processors and connectors. One process runs all of a file's cases.
//!
//! A case is `INPUT,INPUT TYPE: SETTINGS | TYPE: SETTINGS`. A connector comes last, and feeds the pipelines
//! `@a`, `@b` and `@c`. In OTTL, `@v` and `@r` are short for `attributes["v"]` and `attributes["r"]`.
//! Where both refuse a request, the status of their replies is the named value `status`.

use std::{collections::BTreeMap, fmt::Write};

use pipespan_core::text::clip;

use crate::{
    cases::{self, Case, Report, unless_equal},
    inputs::Input,
    items::{Items, differences},
    programs::{Program, Running, Sink, TELEMETRY, refusal, send, with_both},
};

const OUTPUTS: [&str; 3] = ["a", "b", "c"];

struct Trial {
    case: Case,
    /// The name of its receiver, components and pipelines.
    id: String,
    input: String,
    stages: String,
}

enum Outcome {
    Invalid(String),
    /// With this HTTP status.
    Refused(u16),
    Passed(Items),
}

fn config(trials: &[&Trial], sink: &Sink) -> String {
    let [mut receivers, mut processors, mut connectors, mut pipelines] = [(); 4].map(|()| String::new());
    for Trial { id, input, stages, .. } in trials {
        let signal = input.split(':').next().unwrap();
        let http = format!("endpoint: '127.0.0.1:0', include_metadata: true, {signal}_url_path: /{id}");
        let unused = ["traces", "metrics", "logs"].map(|it| format!(", {it}_url_path: /{id}/{it}"));
        let unused: String = unused.into_iter().filter(|it| !it.ends_with(signal)).collect();
        writeln!(receivers, "  otlp/{id}: {{protocols: {{http: {{{http}{unused}}}}}}}").unwrap();
        let (mut chain, mut exporter) = (Vec::new(), "otlp_http".to_owned());
        for (index, stage) in stages.split(" | ").enumerate() {
            let (kind, settings) = stage.split_once(':').unwrap();
            let name = format!("{kind}/{id}{index}");
            let mut settings =
                settings.replace("@v", r#"attributes["v"]"#).replace("@r", r#"attributes["r"]"#);
            if !matches!(kind, "routing" | "forward") {
                writeln!(processors, "  {name}:{settings}").unwrap();
                chain.push(name);
                continue;
            }
            for output in OUTPUTS {
                settings = settings.replace(&format!("@{output}"), &format!("{signal}/{id}{output}"));
                let lists = format!("receivers: [{name}], exporters: [otlp_http/{output}]");
                writeln!(pipelines, "    {signal}/{id}{output}: {{{lists}}}").unwrap();
            }
            writeln!(connectors, "  {name}:{settings}").unwrap();
            exporter = name;
        }
        let lists =
            format!("receivers: [otlp/{id}], processors: [{}], exporters: [{exporter}]", chain.join(", "));
        writeln!(pipelines, "    {signal}/{id}: {{{lists}}}").unwrap();
    }
    let outputs =
        OUTPUTS.map(|output| format!("  otlp_http/{output}: {}\n", sink.exporter(&format!("/{output}"))));
    format!(
        "receivers:\n{receivers}processors:\n{processors}connectors:\n{connectors}\
        exporters:\n  otlp_http: {}\n{}service:\n  telemetry: {TELEMETRY}\n  pipelines:\n{pipelines}",
        sink.exporter(""),
        outputs.concat(),
    )
}

/// Runs trials in one process. If it does not start, halves them until those at fault are alone.
fn run(program: Program, trials: &[&Trial], inputs: &BTreeMap<&str, Input>, sink: &Sink) -> Vec<Outcome> {
    let setup = program.setup(&config(trials, sink));
    if let [trial] = trials
        && trial.case.expected == "invalid"
        && let Some(error) = refusal(&setup, &[])
    {
        return vec![Outcome::Invalid(error)];
    }
    let running = match Running::start(&setup, &[]) {
        Ok(running) => running,
        Err(error) if trials.len() == 1 => return vec![Outcome::Invalid(error)],
        Err(_) => {
            let halves = trials.chunks(trials.len().div_ceil(2));
            return halves.flat_map(|half| run(program, half, inputs, sink)).collect();
        }
    };
    let outcome = |Trial { id, input, .. }: &&Trial| {
        let request = http::Request::post(format!("{}/{id}", running.url(&format!("otlp/{id}"), "http")))
            .header("content-type", "application/x-protobuf")
            .header("x-team", "payments")
            .header("x-many", "a")
            .header("x-many", "b");
        let reply = send(request.body(inputs[&input[..]].protobuf.clone()).unwrap());
        match (reply.unwrap().status().as_u16(), sink.take()) {
            (200, items) => Outcome::Passed(items),
            (status, _) => Outcome::Refused(status),
        }
    };
    trials.iter().map(outcome).collect()
}

impl Outcome {
    fn effect(&self, input: &Input) -> &'static str {
        match self {
            Outcome::Invalid(_) => "invalid",
            Outcome::Refused(_) => "refused",
            Outcome::Passed(items) if *items == input.items => "unchanged",
            Outcome::Passed(items) if items.len() == 0 => "dropped",
            Outcome::Passed(_) => "",
        }
    }

    fn summary(&self) -> String {
        match self {
            Outcome::Invalid(error) => {
                format!("invalid: {}", clip(error.rsplit("error(s):").next().unwrap(), 400))
            }
            Outcome::Refused(status) => format!("refused with {status}"),
            Outcome::Passed(items) => format!("{} items", items.len()),
        }
    }
}

fn compare(file: &str) {
    let mut trials = Vec::new();
    for case in cases::read(file) {
        let (inputs, stages) = case.text.split_once(' ').unwrap();
        for input in inputs.split(',') {
            let case = Case { text: format!("{input} {stages}"), ..case.clone() };
            trials.push(Trial {
                case,
                id: format!("c{}-", trials.len()),
                input: input.into(),
                stages: stages.into(),
            });
        }
    }
    let mut inputs = BTreeMap::new();
    trials.iter().for_each(|it| _ = inputs.entry(&it.input[..]).or_insert_with(|| Input::named(&it.input)));
    // Those that may not start would otherwise have to be sought out.
    let may_not_start = |it: &&Trial| {
        it.case.expected == "invalid"
            || it.case.expected.starts_with("differs") && !it.case.expected.contains(" for ")
    };
    let (alone, together): (Vec<&Trial>, Vec<&Trial>) = trials.iter().partition(may_not_start);
    let mut report = Report::default();
    for group in together.chunks(60).chain(alone.chunks(1)) {
        let (go, ours) = with_both(|program| run(program, group, &inputs, &Sink::start()));
        for ((trial, go), ours) in group.iter().zip(go).zip(ours) {
            let input = &inputs[&trial.input[..]];
            let found = match (&go, &ours) {
                (Outcome::Passed(go), Outcome::Passed(ours)) => differences(go, ours),
                (Outcome::Refused(go), Outcome::Refused(ours)) => {
                    unless_equal(go, ours).into_iter().map(|(_, report)| ("status".into(), report)).collect()
                }
                (Outcome::Invalid(_), Outcome::Invalid(_)) => Vec::new(),
                _ => unless_equal(&go.summary(), &ours.summary()),
            };
            report.judge(&trial.case, go.effect(input), found);
        }
    }
    report.finish();
}

macro_rules! files {
    ($($test:ident: $file:literal,)*) => {$(
        #[test]
        #[ignore = "needs .ci/full"]
        fn $test() {
            compare($file);
        }
    )*};
}

files! {
    actions_edit_alike: "actions",
    matchers_select_alike: "matchers",
    redaction_masks_alike: "redaction",
    the_sampler_keeps_the_same_items: "sampler",
    references_expand_alike: "expansion",
    filters_drop_alike: "filter",
    connectors_route_alike: "connectors",
    transform_runs_its_statements_alike: "transform",
    ottl_expressions_mean_the_same: "ottl-language",
    ottl_paths_read_and_write_alike: "ottl-paths",
    ottl_editors_edit_alike: "ottl-editors",
    ottl_converters_give_the_same: "ottl-converters",
}

#[test]
fn every_ottl_function_has_a_case_in_which_it_has_an_effect() {
    let files = ["ottl-converters", "ottl-editors", "filter"].into_iter().flat_map(cases::read);
    let compared =
        Vec::from_iter(files.filter(|case| case.expected.is_empty() || case.expected.contains(" for ")));
    let calls = compared.iter().flat_map(|case| case.text.rsplit('(').skip(1));
    let called = Vec::from_iter(
        calls.filter_map(|before| before.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()),
    );
    let missing = Vec::from_iter(pipespan_ottl::function_names().filter(|name| !called.contains(name)));
    assert!(missing.is_empty(), "{missing:?}");
}
