//! The static binary with nothing but the image's files: no libraries, users, time zones, /tmp, /proc or /dev.

use std::{fs, os::unix::fs::chown, path::Path, process::Command};

use pipespan_harness::{Backend, Verdict, skipped};
use pipespan_interop::{in_repository, setup};

use crate::{
    Launch,
    image::Image,
    servers::{IMAGE, SETTLE, environment_file, filled_in},
};

/// The first process of a namespace, which outlives `unshare` if a test fails.
struct Init(String);

impl Init {
    fn signal(&self, name: &str) {
        let _ = Command::new("sh").args(["-c", "kill -s $0 $1", name, &self.0]).output();
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.signal("KILL");
        }
    }
}

fn lay_out(image: &Image, launch: &Launch, binary: &Path, trusted: &str) {
    for words in &image.copies {
        let [flags @ .., from, to] = &words[..] else { panic!("{words:?}") };
        let to = launch.setup.path(format!("root{to}"));
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        match from.as_str() {
            "/out/pipespan" => fs::copy(binary, &to).map(drop),
            "/out/empty" => fs::create_dir(&to),
            "/etc/ssl/certs/ca-certificates.crt" => fs::write(&to, trusted),
            file => fs::write(&to, launch.on_free_ports(&fs::read_to_string(in_repository(file)).unwrap())),
        }
        .unwrap();
        if let Some((user, group)) =
            flags.iter().find_map(|flag| flag.strip_prefix("--chown=")?.split_once(':'))
        {
            chown(&to, user.parse().ok(), group.parse().ok()).unwrap();
        }
    }
    // A container engine adds this.
    launch.setup.write("root/etc/hosts", "127.0.0.1 localhost\n127.0.0.2 backend.test\n");
}

#[test]
#[ignore = "needs crates/interop/run"]
fn the_static_binary_works_as_process_1_of_an_empty_root() {
    let Some(binary) = std::env::var_os("PIPESPAN_STATIC_BIN") else {
        return skipped("PIPESPAN_STATIC_BIN is not set");
    };
    let may_confine = Command::new("unshare").args(["--pid", "--fork", "--setuid=65532", "true"]).output();
    if !may_confine.is_ok_and(|output| output.status.success()) {
        return skipped("this user is not root, or cannot make a process namespace");
    }

    // The mock has no TLS, so a second collector stands before it.
    let backend = Backend::start(Verdict::Accept);
    let identity = rcgen::generate_simple_self_signed(["backend.test".into()]).unwrap();
    let front = setup(&format!(
        "
receivers: {{otlp: {{protocols: {{http: {{endpoint: '127.0.0.2:0', tls: {{cert_file: cert, key_file: key}}}}}}}}}}
exporters: {{otlp_http: {{endpoint: '{}'}}}}
service: {{pipelines: {{traces: {{receivers: [otlp], exporters: [otlp_http]}}}}}}
",
        backend.url
    ));
    front.write("cert", identity.cert.pem());
    front.write("key", identity.signing_key.serialize_pem());
    let front = front.start();
    let address = front.url_of("127.0.0.2").replace("127.0.0.2", "backend.test").replace("/v1/traces", "");

    let image = Image::tagged(IMAGE);
    let mut variables = image.variables_with(filled_in(environment_file(), &address));
    variables.insert("PIPESPAN_HOST".into(), "127.0.0.1".into());
    let mut launch = Launch::new(&image.command, &variables);
    lay_out(&image, &launch, binary.as_ref(), &identity.cert.pem());
    let (user, group) = image.user.split_once(':').unwrap();
    assert_ne!(user, "0");
    // The usual binary becomes `$0`, and is not used.
    let confined = format!(
        "exec unshare --pid --fork --root=root --wd={} --setuid={user} --setgid={group} {} \"$@\"",
        image.folder, image.entrypoint[0]
    );
    launch.setup = launch.setup.under(&["sh", "-c", &confined]);

    let quiet = ["--set", "service.telemetry.metrics.level=none"];
    let arguments: Vec<&str> = image.command.iter().map(String::as_str).chain(SETTLE).chain(quiet).collect();
    let mut collector = launch.setup.spawn(&arguments);
    collector.wait_for_log("Starting pipespan", 1);
    let init = Init(fs::read_to_string(format!("/proc/{0}/task/{0}/children", collector.pid())).unwrap());
    collector.wait_for_log("Everything is ready", 1);

    let webhook = launch.url(8080, "/bitbucket").replace("127.0.0.1", "localhost");
    launch.setup.run(&["send-example", "--url", &webhook]).success();
    assert_eq!(backend.wait_for_spans(16).len(), 16);
    init.signal("HUP");
    collector.wait_for_log("Reloaded the configuration", 1);
    init.signal("TERM");
    let (code, log) = collector.wait();
    assert!(code == Some(0) && log.contains("Shutdown complete"), "{log}");
    launch.setup.run(&["report", "run", "latest"]).success();
}
