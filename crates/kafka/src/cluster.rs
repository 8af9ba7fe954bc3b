//! The settings that the receiver and the exporter share: where the brokers are, and how to log in.

use std::time::Duration;

use krafka::{Kafka, KrafkaError, auth::AuthConfig};
use pipespan_core::{
    Signal, StartError,
    config::{ConfigError, Item, Secret, Section},
};

use crate::tls::Tls;

const NO_BROKERS: &str = "`brokers` is empty; name at least one, as in `kafka.example.com:9092`";

type Mechanism = fn(String, String) -> AuthConfig;

#[derive(Clone)]
pub(crate) struct Cluster {
    brokers: Vec<String>,
    client_id: String,
    tls: Option<Tls>,
    login: Option<(Mechanism, String, Secret)>,
    dial_timeout: Duration,
    idle_timeout: Duration,
    pub(crate) rack: Option<String>,
    pub(crate) refresh_interval: Duration,
}

impl Cluster {
    pub(crate) fn read(s: &mut Section<'_>) -> Result<Cluster, ConfigError> {
        let per_signal =
            "set it for each signal, as in `traces.topic` (exporter) or `traces.topics` (receiver)";
        removed(s, "topic", per_signal)?;
        removed(s, "encoding", "set it for each signal, as in `traces.encoding`")?;
        s.ignore(&["protocol_version", "use_leader_epoch"]);
        s.unsupported(&["profiles"])?;
        let brokers: Vec<String> = s.or("brokers", "localhost:9092")?;
        if brokers.is_empty() {
            // Go's `validate` passes a list whose variables are unset.
            s.warn("brokers", NO_BROKERS);
        } else if brokers.iter().any(|broker| broker.contains(['/', '@'])) {
            return Err(
                s.error("brokers", "expected `host:port`; TLS goes under `tls`, and a login under `auth`")
            );
        }
        Ok(Cluster {
            brokers: brokers.iter().map(|broker| with_port(broker.trim())).collect(),
            client_id: s.or("client_id", "otel-collector")?,
            tls: s.block("tls", false, Tls::read)?.flatten(),
            login: s.nested("auth", login)?,
            dial_timeout: positive(s, "dial_timeout", "10s")?,
            idle_timeout: positive(s, "conn_idle_timeout", "9m")?,
            rack: optional_text(s, "rack_id")?,
            refresh_interval: s.nested("metadata", |s| {
                s.ignore(&["full", "retry"]);
                Ok(s.or::<Duration>("refresh_interval", "30s")?.max(Duration::from_secs(1)))
            })?,
        })
    }

    /// Finds what would fail at every connection, such as a missing certificate.
    pub(crate) fn check(&self) -> Result<(), StartError> {
        if self.brokers.is_empty() { Err(StartError::new(NO_BROKERS)) } else { self.security().map(drop) }
    }

    fn security(&self) -> Result<AuthConfig, StartError> {
        let login =
            self.login.as_ref().map(|(how, user, password)| how(user.clone(), password.expose().into()));
        Ok(match (login, self.tls.as_ref().map(Tls::load).transpose()?) {
            (Some(login), Some(tls)) => login.with_tls(tls),
            (None, Some(tls)) => AuthConfig::ssl(tls),
            (login, None) => login.unwrap_or_else(AuthConfig::plaintext),
        })
    }

    pub(crate) async fn connect(&self, patience: Duration, creates_topics: bool) -> krafka::Result<Kafka> {
        let security = self.security().map_err(|error| KrafkaError::Config { message: error.to_string() })?;
        Kafka::builder(self.brokers.join(","))
            .client_id(&self.client_id)
            .security(security)
            .tls_reload_interval(self.tls.as_ref().and_then(|tls| tls.reload))
            .request_timeout(patience)
            .connect_timeout(self.dial_timeout.min(patience))
            .connections_max_idle(Some(self.idle_timeout))
            .metadata_max_age(self.refresh_interval)
            .allow_auto_create_topics(creates_topics)
            .connect()
            .await
    }
}

fn with_port(broker: &str) -> String {
    if broker.ends_with(']') || !broker.contains(':') { format!("{broker}:9092") } else { broker.into() }
}

fn login(s: &mut Section<'_>) -> Result<Option<(Mechanism, String, Secret)>, ConfigError> {
    const MECHANISMS: &[(&str, Option<Mechanism>)] = &[
        ("PLAIN", Some(AuthConfig::sasl_plain)),
        ("SCRAM-SHA-256", Some(AuthConfig::sasl_scram_sha256)),
        ("SCRAM-SHA-512", Some(AuthConfig::sasl_scram_sha512)),
        ("OAUTHBEARER", None),
        ("AWS_MSK_IAM_OAUTHBEARER", None),
    ];
    removed(s, "plain_text", "use `sasl` with `mechanism: PLAIN`")?;
    removed(s, "tls", "move it up, beside `auth`")?;
    s.unsupported(&["kerberos"])?;
    s.block("sasl", false, |s| {
        removed(s, "version", "remove it")?;
        let lacking = "pipespan lacks this mechanism; it has PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512";
        let mechanism =
            s.get_with("mechanism", |item| item.one_of(MECHANISMS)?.ok_or_else(|| item.error(lacking)))?;
        s.unsupported(&["aws_msk", "oauthbearer_token_source"])?;
        let (user, password): (String, Secret) = (s.require("username")?, s.require("password")?);
        if user.is_empty() || password.is_empty() {
            return Err(s.fault("`username` and `password` must not be empty"));
        }
        Ok((mechanism.ok_or_else(|| s.fault("`mechanism` is required"))?, user, password))
    })
}

/// Refuses a key that older files of the Go collector have.
pub(crate) fn removed(s: &mut Section<'_>, key: &str, instead: &str) -> Result<(), ConfigError> {
    if s.keys().contains(&key) {
        s.get_with(key, |_| Ok(()))?;
        return Err(s.error(
            key,
            format_args!("pipespan lacks this setting, which the Go collector has removed too; {instead}"),
        ));
    }
    Ok(())
}

pub(crate) fn positive(s: &mut Section<'_>, key: &str, default: &str) -> Result<Duration, ConfigError> {
    let duration: Duration = s.or(key, default)?;
    if duration.is_zero() { Err(s.error(key, "must be more than 0")) } else { Ok(duration) }
}

pub(crate) fn optional_text(s: &mut Section<'_>, key: &str) -> Result<Option<String>, ConfigError> {
    Ok(s.get::<String>(key)?.filter(|text| !text.is_empty()))
}

pub(crate) fn default_topic(signal: Signal) -> String {
    format!("otlp_{}", if signal == Signal::Traces { "spans" } else { signal.name() })
}

/// Checks the name of a topic, or a part of one.
pub(crate) fn topic_name(item: &Item<'_>, name: String) -> Result<String, ConfigError> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.is_empty() || name.len() > 249 || !name.bytes().all(is_legal) {
        return Err(item.error("a topic's name has 1 to 249 letters, digits, `.`, `_` and `-`"));
    }
    Ok(name)
}
