//! SaslHandshake: choosing how to log in. After version 0 the tokens follow as bare frames, and
//! after version 1 inside SaslAuthenticate.

use crate::ErrorCode;
use crate::wire::{api, structs};

// No version is flexible.
api!(SaslHandshake = 17, versions 0..=1, flexible from 32767,
    SaslHandshakeRequest => SaslHandshakeResponse);

structs! {
    pub struct SaslHandshakeRequest {
        mechanism: String [0..],
    }

    pub struct SaslHandshakeResponse {
        error_code: ErrorCode [0..],
        mechanisms: Vec<String> [0..],
    }
}
