//! Requests about consumer groups and their offsets.

mod find_coordinator;

use millrace_protocol::messages::FindCoordinatorRequest;

super::table::declare! {
    FindCoordinatorRequest,
}
