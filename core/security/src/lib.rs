//! Internal to Millrace: secrets, SASL's mechanisms and TLS configuration, for servers and clients.
//!
//! Nothing here touches a socket. What stretches a key or reads a file says so, and blocks.

#[cfg(any(test, feature = "authority"))]
pub mod authority;
pub mod sasl;
pub mod scram;
mod secret;
#[cfg(test)]
mod tests;
pub mod tls;

pub use secret::{Secret, SecretError, random};
