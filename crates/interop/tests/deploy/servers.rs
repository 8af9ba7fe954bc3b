//! The collector, as Docker, systemd and Kubernetes start it.

use std::net::TcpStream;

use pipespan_harness::{Backend, Collector, Verdict, get, post, request_of, until};
use serde_json::Value;

use crate::{
    Launch, PORTS, Variables, documents,
    image::{Image, assignment},
    read, text, variables_of,
};

pub(crate) const IMAGE: &str = "registry.example.com/pipespan:0.1.0";
/// Keeps a test from waiting 30 seconds for a run's stragglers.
pub(crate) const SETTLE: [&str; 2] = ["--set", "processors.cicd_runs.settle=100ms"];

pub(crate) fn environment_file() -> Variables {
    read("pipespan.env").lines().filter(|line| !line.starts_with('#')).filter_map(assignment).collect()
}

/// A template with the values of someone who uses only Bitbucket.
pub(crate) fn filled_in(mut template: Variables, backend: &str) -> Variables {
    for (name, value) in [
        ("PIPESPAN_OTLP_TOKEN", "otlp-token"),
        ("PIPESPAN_PAGE_USERS", "dev:page"),
        ("BITBUCKET_WEBHOOK_SECRET", "a-webhook-secret-of-32-characters"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", backend),
    ] {
        *template.get_mut(name).unwrap() = value.into();
    }
    template
}

fn serves_only_those_with_credentials(
    mut launch: Launch,
    host: &str,
    backend: &Backend,
) -> (Launch, Collector) {
    assert!(PORTS.iter().all(|port| launch.would_listen_on(host, *port)));
    launch.arguments.extend(SETTLE.map(String::from));
    let collector = launch.start();
    assert_eq!(get(&launch.url(13133, "/")).send().status, 200);

    let spans = |port, path| post(&launch.url(port, path), request_of([1])).header("host", "ci.example.com");
    for (port, path) in [(8080, "/bitbucket"), (8080, "/github"), (8080, "/gitlab"), (4318, "/v1/traces")] {
        assert_eq!(spans(port, path).send().status, 401, "{path}");
    }
    let grpc = format!("--endpoint={}", launch.url(4317, ""));
    launch.setup.write("report.xml", "<testsuite name='s'><testcase name='t'/></testsuite>");
    let mut junit = launch.setup.command(&["junit", &grpc, "report.xml"]);
    let refusal = junit.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&refusal).to_lowercase().contains("unauthenticated"));
    assert_eq!(get(&launch.url(8686, "/api/runs")).send().status, 401);

    let said = launch.setup.run(&["send-example", "--url", &launch.url(8080, "/bitbucket")]).success();
    assert!(said.contains(" signed") && said.contains("accepted 16 spans"), "{said}");
    assert_eq!(backend.wait_for_spans(16).len(), 16);
    assert_eq!(spans(4318, "/v1/traces").header("authorization", "Bearer otlp-token").send().status, 200);
    // `dev:page`
    let page = get(&launch.url(8686, "/api/run?id=latest")).header("authorization", "Basic ZGV2OnBhZ2U=");
    until("the run on the page", || page.send().status == 200);
    // In the working folder, these need no flags.
    launch.setup.run(&["report", "run", "latest"]).success();
    launch.setup.run(&["queue", "status"]).success();
    (launch, collector)
}

#[test]
#[ignore = "needs crates/interop/run"]
fn the_image_serves_only_those_with_credentials() {
    let (image, backend) = (Image::tagged(IMAGE), Backend::start(Verdict::Accept));
    assert_eq!(image.ports, PORTS);
    let variables = image.variables_with(filled_in(environment_file(), &backend.url));
    serves_only_those_with_credentials(Launch::new(&image.command, &variables), "0.0.0.0", &backend).1.stop();
}

#[test]
#[ignore = "needs crates/interop/run"]
fn the_image_does_not_start_without_a_token_and_a_login() {
    let image = Image::tagged(IMAGE);
    for (name, component) in
        [("PIPESPAN_OTLP_TOKEN", "bearertokenauth"), ("PIPESPAN_PAGE_USERS", "basicauth")]
    {
        let mut variables = image.variables_with(filled_in(environment_file(), ""));
        variables.insert(name.into(), String::new());
        let launch = Launch::new(&image.command, &variables);
        assert!(launch.setup.run(&launch.words(&["validate"])).failure().contains(component));
    }
}

#[test]
#[ignore = "needs crates/interop/run"]
fn the_unit_serves_on_loopback_and_reloads() {
    let (unit, backend) = (read("pipespan.service"), Backend::start(Verdict::Accept));
    let arguments = |key: &str| -> Vec<String> {
        let line = unit.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        line.split(' ').skip(1).map(String::from).collect()
    };
    assert_eq!(arguments("ExecReload="), [vec!["validate".into()], arguments("ExecStart=")].concat());
    let launch = Launch::new(&arguments("ExecStart="), &filled_in(environment_file(), &backend.url));
    let (_launch, collector) = serves_only_those_with_credentials(launch, "localhost", &backend);
    collector.hang_up();
    collector.wait_for_log("Reloaded the configuration", 1);
    collector.stop();
}

#[test]
#[ignore = "needs crates/interop/run"]
fn the_pod_answers_its_probes_and_its_service() {
    let (manifests, secret) =
        (documents("kubernetes/pipespan.yaml"), &documents("kubernetes/secret.yaml")[0]);
    let (pod, service) = (&manifests[0]["spec"]["template"], &manifests[1]["spec"]);
    let container = &pod["spec"]["containers"][0];
    let (image, backend) = (Image::tagged(text(&container["image"])), Backend::start(Verdict::Accept));
    let identity = &pod["spec"]["securityContext"];
    assert_eq!(format!("{}:{}", identity["runAsUser"], identity["fsGroup"]), image.user);
    assert_eq!(container["volumeMounts"][0]["mountPath"], image.volume);
    assert_eq!(container["envFrom"][0]["secretRef"]["name"], secret["metadata"]["name"]);
    assert_eq!(service["selector"], pod["metadata"]["labels"]);

    let each = |list: &Value| list.as_array().unwrap().clone().into_iter();
    let mut variables = filled_in(variables_of(&secret["stringData"]), &backend.url);
    variables.extend(each(&container["env"]).map(|it| (text(&it["name"]).into(), text(&it["value"]).into())));
    let launch = Launch::new(&image.command, &image.variables_with(variables));
    let (launch, collector) = serves_only_those_with_credentials(launch, "0.0.0.0", &backend);

    let port = |name: &Value| -> u16 {
        let port = each(&container["ports"]).find(|port| port["name"] == *name).unwrap();
        serde_json::from_value(port["containerPort"].clone()).unwrap()
    };
    let ready = &container["readinessProbe"]["httpGet"];
    assert_eq!(get(&launch.url(port(&ready["port"]), text(&ready["path"]))).send().status, 200);
    let probed = ["startupProbe", "livenessProbe"].map(|probe| container[probe]["tcpSocket"]["port"].clone());
    for name in each(&service["ports"]).map(|port| port["targetPort"].clone()).chain(probed) {
        TcpStream::connect(("127.0.0.1", launch.port(port(&name)))).unwrap();
    }
    assert!(collector.stop().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
}
