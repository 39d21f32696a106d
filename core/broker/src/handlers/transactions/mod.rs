//! Requests about producers' ids and transactions.
//!
//! Those that change a transaction go alone on their connection. A batch may wait for its
//! coordinator, and a request for the end of the last transaction, so otherwise an EndTxn could
//! overtake the batches before it, or a batch the request that adds its partition.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod describe_transactions;
mod end_txn;
mod init_producer_id;
mod issue;
mod list_transactions;
mod txn_offset_commit;
mod write_txn_markers;

use millrace_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest,
    InitProducerIdRequest, ListTransactionsRequest, TxnOffsetCommitRequest, WriteTxnMarkersRequest,
};

super::table::declare! {
    InitProducerIdRequest,
    AddPartitionsToTxnRequest,
    AddOffsetsToTxnRequest,
    TxnOffsetCommitRequest,
    EndTxnRequest,
    WriteTxnMarkersRequest,
    DescribeTransactionsRequest,
    ListTransactionsRequest,
}
