//! Extension `bearertokenauth`, for servers and clients.

use std::{path::PathBuf, sync::Arc};

use http::{HeaderMap, HeaderName, HeaderValue};
use pipespan_core::{
    Context, StartError, async_trait,
    component::{Capability, ExtensionConfig},
    config::{ConfigError, FromConfig, Secret, Section},
};
use pipespan_net::{
    Refreshed,
    auth::{CheckCredentials, ClientAuth, ServerAuth, SupplyCredentials, same},
    client::header,
};

use crate::credentials::{REREAD, read_file};

#[derive(Clone)]
pub(crate) struct BearerToken {
    header: String,
    scheme: String,
    tokens: Vec<Secret>,
    file: Option<PathBuf>,
}

impl FromConfig for BearerToken {
    fn read(s: &mut Section<'_>) -> Result<Self, ConfigError> {
        let mut tokens = s.get_with("tokens", |item| item.secrets())?.unwrap_or_default();
        tokens.extend(s.get::<Secret>("token")?.filter(|token| !token.is_empty()));
        let config = BearerToken {
            header: s.or("header", "Authorization")?,
            scheme: s.or("scheme", "Bearer")?,
            tokens,
            file: s.get("filename")?,
        };
        if config.file.is_none() {
            config.headers().map_err(|problem| s.fault(problem))?;
        }
        Ok(config)
    }
}

impl BearerToken {
    /// Each header that is accepted. There is at least one.
    fn headers(&self) -> Result<Arc<[(HeaderName, HeaderValue)]>, StartError> {
        let from_file = self.file.as_deref().map(read_file).transpose()?;
        let tokens: Vec<&str> = match &from_file {
            Some(text) => text.expose().lines().collect(),
            None => self.tokens.iter().map(Secret::expose).collect(),
        };
        let tokens = tokens.into_iter().map(str::trim).filter(|token| !token.is_empty());
        let headers: Result<Arc<[_]>, _> =
            tokens.map(|token| header(&self.header, &format!("{} {token}", self.scheme))).collect();
        let headers = Some(headers.map_err(StartError::new)?).filter(|headers| !headers.is_empty());
        headers.ok_or_else(|| {
            StartError::new("there is no token: `token`, `tokens` and `filename` are unset or empty")
        })
    }
}

impl ExtensionConfig for BearerToken {
    fn offers(&self, capability: Capability) -> bool {
        matches!(capability, Capability::ServerAuth | Capability::ClientAuth)
    }

    fn build(&self, context: &mut Context<'_>) -> Result<(), StartError> {
        let (id, config) = (context.id().to_owned(), self.clone());
        let tokens =
            Arc::new(Tokens(Refreshed::new(self.file.as_ref().map(|_| REREAD), move || config.headers())?));
        context.provide::<ServerAuth>(&id, tokens.clone());
        context.provide::<ClientAuth>(&id, tokens);
        Ok(())
    }
}

struct Tokens(Refreshed<Arc<[(HeaderName, HeaderValue)]>>);

#[async_trait]
impl CheckCredentials for Tokens {
    async fn check(&self, headers: &HeaderMap) -> Option<Vec<(String, String)>> {
        let is_given = |(name, value): &(HeaderName, HeaderValue)| {
            headers.get(name).is_some_and(|given| same(given, value))
        };
        self.0.get().iter().any(is_given).then(Vec::new)
    }

    fn challenge(&self) -> &'static str {
        "Bearer"
    }
}

impl SupplyCredentials for Tokens {
    fn header(&self) -> (HeaderName, HeaderValue) {
        self.0.get()[0].clone()
    }
}
