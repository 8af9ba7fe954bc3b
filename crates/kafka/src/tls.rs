//! The `tls` block, for a client that builds its own TLS and takes only PEM text.

use std::time::Duration;

use krafka::{
    KrafkaError,
    auth::{TlsConfig, TlsIdentity},
};
use pipespan_core::{
    StartError,
    config::{ConfigError, Secret, Section},
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::cluster::optional_text;

#[derive(Clone)]
struct Pem {
    /// `ca`, `cert` or `key`.
    name: &'static str,
    file: Option<String>,
    inline: Secret,
}

impl Pem {
    fn read(s: &mut Section<'_>, name: &'static str) -> Result<Option<Pem>, ConfigError> {
        let (file_key, inline_key) = (format!("{name}_file"), format!("{name}_pem"));
        let (file, inline) =
            (optional_text(s, &file_key)?, s.get::<Secret>(&inline_key)?.unwrap_or_default());
        if file.as_ref().is_some_and(|path| path.contains("-----BEGIN") || !inline.is_empty()) {
            return Err(s.fault(format_args!("give either a path in `{file_key}` or text in `{inline_key}`")));
        }
        Ok((file.is_some() || !inline.is_empty()).then_some(Pem { name, file, inline }))
    }

    /// Checked here, because the client would pass on the parser's errors, which quote lines of the key.
    fn load<T: PemObject>(&self) -> Result<Vec<u8>, StartError> {
        let place = self.file.clone().unwrap_or_else(|| format!("{}_pem", self.name));
        let text = match self.file.as_ref().map(std::fs::read_to_string) {
            Some(Ok(text)) => Secret::from(&text[..]),
            Some(Err(error)) => return Err(StartError::new(format_args!("tls: {place}: {error}"))),
            None => self.inline.clone(),
        };
        let mut objects = T::pem_slice_iter(text.expose().as_bytes()).peekable();
        if objects.peek().is_none() || objects.any(|object| object.is_err()) {
            let what = if self.name == "key" { "an unencrypted private key" } else { "a certificate" };
            return Err(StartError::new(format_args!("tls: {place}: expected {what} in PEM form")));
        }
        Ok(text.expose().into())
    }
}

#[derive(Clone)]
pub(crate) struct Tls {
    ca: Option<Pem>,
    with_system_roots: bool,
    identity: Option<(Pem, Pem)>,
    skip_verify: bool,
    server_name: Option<String>,
    pub(crate) reload: Option<Duration>,
}

impl Tls {
    /// `None` for plain text.
    pub(crate) fn read(s: &mut Section<'_>) -> Result<Option<Tls>, ConfigError> {
        s.unsupported(&["tpm", "cipher_suites", "include_insecure_cipher_suites", "curve_preferences"])?;
        for (key, harmless) in [("min_version", &["1.0", "1.1", "1.2"][..]), ("max_version", &["1.3"])] {
            if optional_text(s, key)?.is_some_and(|version| !harmless.contains(&&version[..])) {
                return Err(s.error(
                    key,
                    "the Kafka client offers both TLS 1.2 and 1.3; restrict them on the broker",
                ));
            }
        }
        let (certificate, key) = (Pem::read(s, "cert")?, Pem::read(s, "key")?);
        if certificate.is_some() != key.is_some() {
            return Err(s.fault("a certificate and its key go together: set both `cert_file` and `key_file`"));
        }
        let tls = Tls {
            ca: Pem::read(s, "ca")?,
            with_system_roots: s.get("include_system_ca_certs_pool")?.unwrap_or(false),
            identity: certificate.zip(key),
            skip_verify: s.or("insecure_skip_verify", false)?,
            server_name: optional_text(s, "server_name_override")?,
            reload: s.get("reload_interval")?.filter(|every: &Duration| !every.is_zero()),
        };
        // As in Go, `insecure` counts only when no CA is set.
        Ok((!s.or::<bool>("insecure", false)? || tls.ca.is_some()).then_some(tls))
    }

    pub(crate) fn load(&self) -> Result<TlsConfig, StartError> {
        let mut config = if self.skip_verify { TlsConfig::insecure() } else { TlsConfig::new() };
        if self.ca.is_none() || self.with_system_roots {
            config = config.with_native_roots();
        }
        if let Some(ca) = &self.ca {
            config = config.with_ca_cert_pem(ca.load::<CertificateDer<'static>>()?);
        }
        if let Some(name) = &self.server_name {
            config = config.with_sni_hostname(name);
        }
        let Some((certificate, key)) = self.identity.clone() else { return Ok(config) };
        let identity = move || -> Result<TlsIdentity, StartError> {
            let chain = certificate.load::<CertificateDer<'static>>()?;
            Ok(TlsIdentity::from_pem(chain, key.load::<PrivateKeyDer<'static>>()?))
        };
        identity()?;
        Ok(config.with_client_identity_provider(move || {
            std::future::ready(identity().map_err(|error| KrafkaError::Config { message: error.to_string() }))
        }))
    }
}
