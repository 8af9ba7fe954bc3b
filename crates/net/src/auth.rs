//! What an authenticator extension provides.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use pipespan_core::async_trait;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// Whether two credentials are equal. Digests are compared, so that the time taken tells neither content nor length.
pub fn same(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> bool {
    Sha256::digest(a).as_slice().ct_eq(Sha256::digest(b).as_slice()).into()
}

/// Checks the credentials of a request.
#[async_trait]
pub trait CheckCredentials: Send + Sync {
    /// What is known about the sender, or `None` if it is refused.
    async fn check(&self, headers: &HeaderMap) -> Option<Vec<(String, String)>>;

    /// The `WWW-Authenticate` value that goes with a refusal.
    fn challenge(&self) -> &'static str;
}

/// Supplies a client's credentials.
pub trait SupplyCredentials: Send + Sync {
    /// The header to add to a request.
    fn header(&self) -> (HeaderName, HeaderValue);
}

/// What an extension provides for a server's `auth`.
pub type ServerAuth = Arc<dyn CheckCredentials>;

/// What an extension provides for a client's `auth`.
pub type ClientAuth = Arc<dyn SupplyCredentials>;
