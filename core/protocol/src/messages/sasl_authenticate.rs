//! SaslAuthenticate: one step of logging in.

use crate::ErrorCode;
use crate::wire::{Hidden, api, structs};

api!(SaslAuthenticate = 36, versions 0..=2, flexible from 2,
    SaslAuthenticateRequest => SaslAuthenticateResponse);

structs! {
    pub struct SaslAuthenticateRequest {
        auth_bytes: Hidden [0..],
    }

    pub struct SaslAuthenticateResponse {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        auth_bytes: Hidden [0..],
        session_lifetime_ms: i64 [1..],
    }
}
