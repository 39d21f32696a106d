//! DescribeClientQuotas 0-1. Kafka's quotas by IP address may be asked for, and there are none.

use millrace_metadata::{Operation, QuotaEntity, QuotaName, QuotaRates};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_client_quotas::{
    ComponentData, EntityData, EntryData, ValueData,
};
use millrace_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use millrace_protocol::wire::Float64;

use super::quotas::{CLIENT_ID, KEYS, USER};
use crate::handlers::admin::decision::{Failure, invalid};
use crate::handlers::{Call, Handler, Reply, Rule};

const IP: &str = "ip";

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const PRESENT: i8 = 2;

/// What listing an entity takes, besides its names.
const ROW_BYTES: usize = 448;

/// What one part of an entity must be.
enum Wanted {
    Exactly(QuotaName),
    Present,
}

#[derive(Default)]
struct Filter {
    user: Option<Wanted>,
    client_id: Option<Wanted>,
    ip: Option<Wanted>,
    /// Whether a part that is not mentioned must be absent.
    is_strict: bool,
}

impl Filter {
    fn new(request: DescribeClientQuotasRequest) -> Result<Self, Failure> {
        let mut filter = Self { is_strict: request.strict, ..Self::default() };
        for ComponentData { entity_type, match_type, _match: name } in request.components {
            let part = match entity_type.as_str() {
                USER => &mut filter.user,
                CLIENT_ID => &mut filter.client_id,
                IP => &mut filter.ip,
                "" => return Err(invalid("an entity type is empty")),
                other => {
                    let message =
                        format!("quotas are by {USER} and {CLIENT_ID}, not by {other:.100}");
                    return Err((ErrorCode::UNSUPPORTED_VERSION, message));
                }
            };
            let wanted = match (match_type, name) {
                (EXACT, Some(name)) => Wanted::Exactly(QuotaName::Named(name)),
                (DEFAULT, None) => Wanted::Exactly(QuotaName::Default),
                (PRESENT, None) => Wanted::Present,
                (EXACT..=PRESENT, _) => {
                    return Err(invalid("an exact match needs a name, and the others take none"));
                }
                (other, _) => return Err(invalid(format!("{other} is not a type of match"))),
            };
            if part.replace(wanted).is_some() {
                return Err(invalid(format!("the filter has more than one {entity_type}")));
            }
        }
        if filter.ip.is_some() && (filter.user.is_some() || filter.client_id.is_some()) {
            return Err(invalid(format!("a filter by {IP} can have no other part")));
        }
        Ok(filter)
    }

    fn matches(&self, entity: &QuotaEntity) -> bool {
        let fits = |wanted: &Option<Wanted>, found: &Option<QuotaName>| match wanted {
            Some(Wanted::Exactly(name)) => found.as_ref() == Some(name),
            Some(Wanted::Present) => found.is_some(),
            None => found.is_none() || !self.is_strict,
        };
        self.ip.is_none()
            && fits(&self.user, &entity.user)
            && fits(&self.client_id, &entity.client_id)
    }
}

fn name(part: QuotaName) -> Option<String> {
    match part {
        QuotaName::Named(name) => Some(name),
        QuotaName::Default => None,
    }
}

fn row_bytes((entity, _): (QuotaEntity, QuotaRates)) -> usize {
    let names = entity.user.into_iter().chain(entity.client_id).filter_map(name);
    ROW_BYTES + 2 * names.map(|name| name.len()).sum::<usize>()
}

fn row((entity, rates): (QuotaEntity, QuotaRates)) -> EntryData {
    let parts = [(USER, entity.user), (CLIENT_ID, entity.client_id)].into_iter();
    let parts = parts.filter_map(|(kind, part)| {
        Some(EntityData { entity_type: kind.into(), entity_name: name(part?) })
    });
    let values = KEYS.into_iter().filter_map(|(key, kind)| {
        Some(ValueData { key: key.into(), value: Float64(rates.get(kind)? as f64) })
    });
    EntryData { entity: parts.collect(), values: values.collect() }
}

fn refuse((error_code, message): Failure) -> DescribeClientQuotasResponse {
    DescribeClientQuotasResponse { error_code, error_message: Some(message), ..Default::default() }
}

impl Handler for DescribeClientQuotasRequest {
    const RULE: Rule<Self> =
        Rule::Cluster(Operation::DescribeConfigs, |_, failure| refuse(failure));

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeClientQuotasResponse>> + 'static {
        async move {
            let filter = match Filter::new(self) {
                Ok(filter) => filter,
                Err(failure) => return refuse(failure).into(),
            };
            let cluster = call.core().cluster();
            let found = || cluster.quotas().filter(|(entity, _)| filter.matches(entity));
            let memory = call.reserve_response(found().map(row_bytes).sum()).await;
            let entries = Some(found().map(row).collect());
            Reply::Send(DescribeClientQuotasResponse { entries, ..Default::default() }, memory)
        }
    }
}
