//! What replaces a blocked value: fixed text or a hash.

use hmac::{Hmac, KeyInit, Mac};
use pipespan_core::config::{ConfigError, Secret, Section};
use sha2::{Digest, Sha256, Sha512};

pub(super) enum Mask {
    Text(String),
    Hash(Hash, Secret),
}

/// From a key and a text to hex digits.
type Hash = fn(&[u8], &[u8]) -> String;

fn plain<D: Digest>(_: &[u8], text: &[u8]) -> String {
    hex::encode(D::digest(text))
}

fn keyed<M: Mac + KeyInit>(key: &[u8], text: &[u8]) -> String {
    let mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
    hex::encode(mac.chain_update(text).finalize().into_bytes())
}

/// Each function, with the shortest key that it takes.
const HASHES: &[(&str, Option<(Hash, usize)>)] = &[
    ("", None),
    ("md5", Some((plain::<md5::Md5>, 0))),
    ("sha1", Some((plain::<sha1::Sha1>, 0))),
    ("sha3", Some((plain::<sha3::Sha3_256>, 0))),
    ("hmac-sha256", Some((keyed::<Hmac<Sha256>>, 32))),
    ("hmac-sha512", Some((keyed::<Hmac<Sha512>>, 64))),
];

impl Mask {
    pub(super) fn read(s: &mut Section<'_>) -> Result<Mask, ConfigError> {
        let key: Secret = s.get("hmac_key")?.unwrap_or_default();
        let text = s.get::<String>("masking_string")?.filter(|text| !text.is_empty());
        match (s.pick("hash_function", HASHES)?.flatten(), text) {
            (Some(_), Some(_)) => Err(s.error("masking_string", "cannot be used with `hash_function`")),
            (Some((_, shortest)), None) if key.expose().len() < shortest => Err(s.error(
                "hmac_key",
                format_args!("this `hash_function` needs a key of at least {shortest} bytes"),
            )),
            (Some((hash, _)), None) => Ok(Mask::Hash(hash, key)),
            (None, text) => Ok(Mask::Text(text.unwrap_or_else(|| "****".into()))),
        }
    }

    pub(super) fn of(&self, text: &str) -> String {
        match self {
            Mask::Text(mask) => mask.clone(),
            Mask::Hash(hash, key) => hash(key.expose().as_bytes(), text.as_bytes()),
        }
    }
}
