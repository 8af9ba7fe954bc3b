//! The HTTP server and client that every component uses, with their TLS, limits and compression.
//!
//! Depend on the `pipespan` crate, which re-exports the supported parts of this one.

pub mod auth;
pub mod client;
mod compression;
mod headers;
mod pipe;
mod refreshed;
pub mod server;
mod tls;

pub use compression::Compression;
pub use pipe::{Pipe, PipeSender};
pub use refreshed::Refreshed;
