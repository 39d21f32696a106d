//! SaslHandshake 0-1. It chooses the mechanism, for the first login or for one that renews a session.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};
use millrace_security::sasl::Mechanism;

use crate::handlers::{Call, Handler, Reply, Rule};

impl Handler for SaslHandshakeRequest {
    const RULE: Rule<Self> = Rule::Anyone;

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<SaslHandshakeResponse>> + 'static {
        let gate = &call.client.gate;
        let refusal = gate.choose_mechanism(&self.mechanism, call.version == 0).err();
        let error_code = refusal
            .map_or(ErrorCode::NONE, |error| error.code().unwrap_or(ErrorCode::ILLEGAL_SASL_STATE));
        let offered = Mechanism::ALL.into_iter().filter(|_| gate.listener().security.has_sasl());
        let mechanisms = offered.map(|mechanism| mechanism.name().into()).collect();
        std::future::ready(SaslHandshakeResponse { error_code, mechanisms }.into())
    }
}
