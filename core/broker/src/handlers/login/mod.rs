//! Logging in with SASL. The connection's gate keeps the state, and closes it after a failure.

mod bare_token;
mod sasl_authenticate;
mod sasl_handshake;

use millrace_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

pub(crate) use self::bare_token::take_bare_token;

super::table::declare! {
    SaslHandshakeRequest,
    SaslAuthenticateRequest,
}
