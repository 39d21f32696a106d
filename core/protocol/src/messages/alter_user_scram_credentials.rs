//! AlterUserScramCredentials: setting and removing users' credentials.

use crate::ErrorCode;
use crate::wire::{Hidden, api, structs};

api!(AlterUserScramCredentials = 51, versions 0..=0, flexible from 0,
    AlterUserScramCredentialsRequest => AlterUserScramCredentialsResponse);

structs! {
    pub struct AlterUserScramCredentialsRequest {
        deletions: Vec<ScramCredentialDeletion> [0..],
        upsertions: Vec<ScramCredentialUpsertion> [0..],
    }

    pub struct ScramCredentialDeletion {
        name: String [0..],
        mechanism: i8 [0..],
    }

    pub struct ScramCredentialUpsertion {
        name: String [0..],
        mechanism: i8 [0..],
        iterations: i32 [0..],
        salt: Hidden [0..],
        salted_password: Hidden [0..],
    }

    pub struct AlterUserScramCredentialsResponse {
        throttle_time_ms: i32 [0..],
        results: Vec<AlterUserScramCredentialsResult> [0..],
    }

    pub struct AlterUserScramCredentialsResult {
        user: String [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}
