//! Checking signatures in constant time.

use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use pipespan_core::config::Secret;
use pipespan_net::server::header_text;
use sha2::Sha256;

/// Whether `signature` is the HMAC-SHA256 of these parts under `key`.
pub(crate) fn is_hmac(key: &[u8], parts: &[&[u8]], signature: &[u8]) -> bool {
    Hmac::<Sha256>::new_from_slice(key).is_ok_and(|mut mac| {
        parts.iter().for_each(|part| mac.update(part));
        mac.verify_slice(signature).is_ok()
    })
}

/// Checks that `header` is `prefix` and then the hex HMAC-SHA256 of the body under one of the secrets.
pub(crate) fn check_hex_hmac(
    secrets: &[Secret],
    headers: &HeaderMap,
    header: &str,
    prefix: &str,
    body: &[u8],
) -> Result<(), String> {
    let given = header_text(headers, header).trim();
    if given.is_empty() {
        return Err(format!("the {header} header is missing; give the webhook the receiver's secret"));
    }
    let signature = given.strip_prefix(prefix).and_then(|digits| hex::decode(digits).ok());
    let signature = signature.ok_or_else(|| format!("{header} is not `{prefix}` and hex digits"))?;
    match secrets.iter().any(|secret| is_hmac(secret.expose().as_bytes(), &[body], &signature)) {
        true => Ok(()),
        false => Err(format!("{header} does not match; the webhook and the receiver have different secrets")),
    }
}
