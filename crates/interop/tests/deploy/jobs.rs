//! The service container, as each CI file starts it.

use std::time::{Duration, Instant};

use pipespan_harness::{Backend, Verdict, get, numbered_span, post, request_of};
use serde_json::Value;

use crate::{Launch, documents, image::Image, text, variables_of};

const SDK_TIMEOUT: Duration = Duration::from_secs(10);

/// A CI file's service, with the settings that its first comment asks for filled in.
fn launch(image: &Value, variables: &Value, backend: &str) -> Launch {
    let settings = [
        ("$BACKEND_URL", backend),
        ("${{ vars.BACKEND_URL }}", backend),
        ("$BACKEND_KEY", "Bearer abc123"),
        ("$BACKEND_TOKEN", "abc123"),
        ("${{ secrets.BACKEND_TOKEN }}", "abc123"),
    ];
    let mut variables = variables_of(variables);
    for value in variables.values_mut() {
        *value = settings.iter().fold(value.clone(), |value, (name, set)| value.replace(name, set));
    }
    let image = Image::tagged(text(image));
    Launch::new(&image.command, &image.variables_with(variables))
}

/// `job` is the part of the file that names the addresses: they have `host`, which needs a listener on `bound`.
fn a_2xx_means_delivered(image: &Value, variables: &Value, job: &Value, host: &str, bound: &str) {
    let backend = Backend::start(Verdict::Accept);
    let service = launch(image, variables, &backend.url);
    for port in [4318, 13133] {
        assert!(
            job.to_string().contains(&format!("http://{host}:{port}"))
                && service.would_listen_on(bound, port)
        );
    }
    let collector = service.start();
    assert_eq!(get(&service.url(13133, "/")).send().status, 200);

    let send = |number| {
        let began = Instant::now();
        let status = post(&service.url(4318, "/v1/traces"), request_of([number])).send().status;
        assert!(began.elapsed() < SDK_TIMEOUT, "an SDK would have given up");
        status
    };
    assert_eq!((send(1), backend.spans()), (200, vec![numbered_span(1)]));
    assert_eq!(backend.accepted()[0].headers["authorization"], "Bearer abc123");
    for (verdict, status) in [(Verdict::status(503), 503), (Verdict::status(401), 401), (Verdict::Stall, 503)]
    {
        backend.always(verdict);
        assert_eq!(send(2), status);
    }
    backend.always(Verdict::Accept);
    assert_eq!((send(3), backend.wait_for_numbers(0)), (200, vec![1, 3]));
    drop(backend);
    assert_eq!(send(4), 503);
    collector.stop();
}

#[test]
#[ignore = "needs crates/interop/run"]
fn bitbuckets_service_acknowledges_only_what_the_backend_has() {
    let file = &documents("jobs/bitbucket-pipelines.yml")[0];
    let step = &file["pipelines"]["default"][0]["step"];
    let service = &file["definitions"]["services"][text(&step["services"][0])];
    a_2xx_means_delivered(&service["image"], &service["variables"], step, "localhost", "localhost");
}

#[test]
#[ignore = "needs crates/interop/run"]
fn githubs_service_acknowledges_only_what_the_backend_has() {
    let job = &documents("jobs/github.yml")[0]["jobs"]["test"];
    let service = &job["services"]["pipespan"];
    a_2xx_means_delivered(&service["image"], &service["env"], job, "localhost", "0.0.0.0");
}

#[test]
#[ignore = "needs crates/interop/run"]
fn gitlabs_service_acknowledges_only_what_the_backend_has() {
    let job = &documents("jobs/gitlab-ci.yml")[0]["test"];
    let service = &job["services"][0];
    a_2xx_means_delivered(&service["name"], &job["variables"], job, text(&service["alias"]), "0.0.0.0");
}

const IMAGE: &str = "registry.example.com/pipespan:0.1.0-job";

#[test]
#[ignore = "needs crates/interop/run"]
fn a_service_with_no_backend_does_not_start() {
    for variables in [serde_json::json!({}), serde_json::json!({"PIPESPAN_BACKEND": ""})] {
        let service = launch(&IMAGE.into(), &variables, "");
        assert!(
            service.setup.run(&service.words(&["validate"])).failure().contains("`endpoint` is required")
        );
    }
}

#[test]
#[ignore = "needs crates/interop/run"]
fn a_service_masks_secrets_and_takes_its_settings_from_variables() {
    let backend = Backend::start(Verdict::Accept);
    let variables = serde_json::json!({
        "PIPESPAN_BACKEND": "$BACKEND_URL",
        "PIPESPAN_BACKEND_HEADER": "x-api-key",
        "PIPESPAN_BACKEND_KEY": "0123",
        "PIPESPAN_CONFIG": "{exporters: {otlp_http: {encoding: json}}}",
    });
    let service = launch(&IMAGE.into(), &variables, &backend.url);
    let _collector = service.start();
    let body = request_of([1]).replace("span 1", "psql postgres://ci:correct-horse@db.example.com/");
    assert_eq!(post(&service.url(4318, "/v1/traces"), body).send().status, 200);

    let (headers, spans) = (&backend.accepted()[0].headers, format!("{:?}", backend.spans()));
    assert!(headers["x-api-key"] == "0123" && headers["content-type"] == "application/json");
    assert!(spans.contains("db.example.com") && !spans.contains("correct-horse"), "{spans}");
}
