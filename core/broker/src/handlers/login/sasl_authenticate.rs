//! SaslAuthenticate 0-2. Each carries one token of the mechanism that SaslHandshake chose.

use millrace_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use crate::connection::{LoginError, Token};
use crate::handlers::{Call, Handler, Reply, Rule};

impl Handler for SaslAuthenticateRequest {
    const RULE: Rule<Self> = Rule::Anyone;
    /// A stranger holds no memory while its password waits to be checked.
    const PARKS: bool = true;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<SaslAuthenticateResponse>> + 'static {
        let client = call.client;
        // An unexpected token is dropped here, since it may be of any size.
        let token = client.gate.is_logging_in().then_some(self.auth_bytes);
        async move {
            let taken = match token {
                Some(token) => client.gate.take_token(&token, &client.is_leaving).await,
                None => Err(LoginError::OutOfTurn),
            };
            let mut response = SaslAuthenticateResponse::default();
            match taken {
                Ok(Token { bytes, session_lifetime_ms }) => {
                    response.auth_bytes = bytes.into();
                    response.session_lifetime_ms = session_lifetime_ms;
                }
                Err(error) => match error.code() {
                    Some(code) => {
                        response.error_code = code;
                        response.error_message = Some(error.to_string());
                    }
                    None => return Reply::Close(error.into()),
                },
            }
            response.into()
        }
    }
}
