//! Requests that describe or change ACLs, users and quotas. Any broker takes them, and goes by a
//! change as soon as it has answered.

mod acls;
mod alter_client_quotas;
mod alter_user_scram_credentials;
mod create_acls;
mod delete_acls;
mod describe_acls;
mod describe_client_quotas;
mod describe_user_scram_credentials;
mod quotas;

use millrace_metadata::AccessError;
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{
    AlterClientQuotasRequest, AlterUserScramCredentialsRequest, CreateAclsRequest,
    DeleteAclsRequest, DescribeAclsRequest, DescribeClientQuotasRequest,
    DescribeUserScramCredentialsRequest,
};

use super::admin::decision::Refusal;

super::table::declare! {
    DescribeAclsRequest,
    CreateAclsRequest,
    DeleteAclsRequest,
    DescribeUserScramCredentialsRequest,
    AlterUserScramCredentialsRequest,
    DescribeClientQuotasRequest,
    AlterClientQuotasRequest,
}

impl Refusal for AccessError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Invalid(_) | Self::TooManyFilters => ErrorCode::INVALID_REQUEST,
            Self::UnacceptableCredential(_) => ErrorCode::UNACCEPTABLE_CREDENTIAL,
            Self::NoSuchCredential(_) => ErrorCode::RESOURCE_NOT_FOUND,
            Self::TooManyAcls | Self::TooManyUsers | Self::TooManyQuotas => {
                ErrorCode::POLICY_VIOLATION
            }
        }
    }
}
