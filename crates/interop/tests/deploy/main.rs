//! The files in examples/deploy. No container engine, init system or CI system runs here, so the tests read from
//! each file what that system would, and start the collector with it.
#![allow(clippy::unwrap_used)]

mod empty_root;
mod image;
mod jobs;
mod linters;
mod servers;

use std::collections::BTreeMap;

use pipespan_harness::{Collector, Setup};
use pipespan_interop::{free_ports, in_repository, setup};
use serde_json::Value;

type Variables = BTreeMap<String, String>;

const PORTS: [u16; 5] = [4317, 4318, 8080, 8686, 13133];

fn read(name: &str) -> String {
    std::fs::read_to_string(in_repository("examples/deploy").join(name)).unwrap()
}

fn documents(name: &str) -> Vec<Value> {
    read(name).split("\n---\n").map(|text| serde_norway::from_str(text).unwrap()).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn variables_of(map: &Value) -> Variables {
    map.as_object().unwrap().iter().map(|(name, value)| (name.clone(), text(value).into())).collect()
}

/// A collector's arguments and variables, with the configuration that they name in a folder and on free ports.
struct Launch {
    setup: Setup,
    arguments: Vec<String>,
    ports: [u16; 5],
}

impl Launch {
    fn new(arguments: &[String], variables: &Variables) -> Launch {
        let setup = variables.iter().fold(setup(""), |setup, (name, value)| setup.env(name, value));
        let mut launch = Launch { setup, arguments: arguments.to_vec(), ports: free_ports() };
        let installed = arguments.iter().position(|word| word.starts_with("/etc/pipespan/")).unwrap();
        let config = read(arguments[installed].strip_prefix("/etc/pipespan/").unwrap());
        launch.setup.write("config.yaml", launch.on_free_ports(&config).replace("/var/lib/pipespan/", ""));
        launch.arguments[installed] = "config.yaml".into();
        launch
    }

    fn on_free_ports(&self, text: &str) -> String {
        let port = |word: &str| word.parse().ok().filter(|port| PORTS.contains(port));
        let moved = |piece: &str| {
            let (digits, rest) =
                piece.split_at(piece.find(|c: char| !c.is_ascii_digit()).unwrap_or(piece.len()));
            port(digits).map_or(piece.into(), |port| format!("{}{rest}", self.port(port)))
        };
        text.split(':').map(moved).collect::<Vec<String>>().join(":")
    }

    fn port(&self, usual: u16) -> u16 {
        self.ports[PORTS.iter().position(|port| *port == usual).unwrap()]
    }

    fn url(&self, usual_port: u16, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port(usual_port))
    }

    fn words<'a>(&'a self, before: &[&'a str]) -> Vec<&'a str> {
        before.iter().copied().chain(self.arguments.iter().map(String::as_str)).collect()
    }

    /// Whether the configuration, before it is moved to loopback, has a listener on this host and port.
    fn would_listen_on(&self, host: &str, usual_port: u16) -> bool {
        let config = self.setup.run(&self.words(&["print-config"])).success();
        config.contains(&format!("{host}:{}", self.port(usual_port)))
    }

    /// Validates it, and starts it on loopback.
    fn start(&self) -> Collector {
        let validated = self.setup.run(&self.words(&["validate"]));
        assert_eq!((validated.code, validated.stderr.as_str()), (Some(0), ""));
        let config = self.setup.read("config.yaml").replace("${env:PIPESPAN_HOST:-localhost}", "127.0.0.1");
        self.setup.write("config.yaml", config);
        let collector = self.setup.spawn(&self.words(&["--set", "service.telemetry.metrics.level=none"]));
        collector.wait_for_log("Everything is ready", 1);
        collector
    }
}
