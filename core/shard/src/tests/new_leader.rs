//! What a leader in a new epoch cannot know yet.

use millrace_metadata::{Assignment, Layout as Placement};

use super::*;

/// The first broker leads a second one, which it never reaches.
fn rig(min_isr: &str) -> Rig {
    let assigned = vec![Assignment { partition: 0, brokers: vec![BrokerId(1), BrokerId(2)] }];
    let settings = vec![("min.insync.replicas".into(), Some(min_isr.into()))];
    let topic = NewTopic { layout: Placement::Assigned(assigned), settings, name: "t".into() };
    Rig::leading(2, topic, 1 << 20)
}

/// Fences both brokers, the first one last, and lets the first back in.
fn lead_again(rig: &mut Rig) {
    let [first, second] = [1, 2].map(|id| rig.cluster.broker(BrokerId(id)).unwrap().clone());
    rig.cluster.apply(&Order::Fence { broker: second.id, epoch: second.epoch });
    rig.cluster.apply(&Order::Fence { broker: first.id, epoch: first.epoch });
    rig.cluster.apply(&Order::Unfence { broker: first.id, epoch: first.epoch });
    rig.shard.reconcile(&rig.cluster, rig.now);
}

#[test]
fn a_producer_whose_first_batch_went_elsewhere_must_resend_it_first() {
    let mut rig = rig("1");
    lead_again(&mut rig);
    let mut answers = [1, 0, 1].map(|sequence| rig.produce(FIRST, sequence, 10));
    rig.run_disk();
    let expected = [Err(ErrorCode::NOT_ENOUGH_REPLICAS), Ok(0), Ok(1)].map(Some);
    assert_eq!(answers.each_mut().map(base), expected);
}

#[test]
fn a_batch_behind_a_refused_one_is_told_to_retry_and_a_lasting_gap_is_reported() {
    let mut rig = rig("1");
    lead_again(&mut rig);
    let mut first = rig.produce(FIRST, 0, 10);
    rig.run_disk();
    assert_eq!(base(&mut first), Some(Ok(0)));

    let epoch = rig.cluster.broker(BrokerId(1)).unwrap().epoch;
    rig.cluster.apply(&Order::Fence { broker: BrokerId(1), epoch });
    rig.shard.reconcile(&rig.cluster, rig.now);
    let refused = rig.produce(FIRST, 1, 10);
    lead_again(&mut rig);
    let behind = rig.produce(FIRST, 2, 10);
    let resent = rig.produce(FIRST, 1, 10);
    rig.run_disk();
    rig.now.instant += crate::refusals::WAKE;
    let mut answers = [refused, behind, resent, rig.produce(FIRST, 3, 10)];
    let expected = [
        Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        Err(ErrorCode::NOT_ENOUGH_REPLICAS),
        Ok(1),
        Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
    ];
    assert_eq!(answers.each_mut().map(base), expected.map(Some));
}

#[test]
fn below_the_minimum_committed_records_are_served_without_a_watermark() {
    let mut rig = rig("2");
    let _unanswered = [0, 1].map(|sequence| rig.produce(FIRST, sequence, 10));
    rig.run_disk();
    rig.shard.partitions.get_mut(&FIRST).unwrap().replica.learn_watermark(Offset(1));
    lead_again(&mut rig);

    let (_, view) = rig.fetch(&[(FIRST, 0)], 0).try_recv().unwrap().unwrap().remove(0);
    let view = view.unwrap();
    assert_eq!((view.high_watermark, view.data.is_some()), (None, true));
    let beyond = news(&mut rig.fetch(&[(FIRST, 1)], 0));
    assert_eq!(beyond, Some(vec![(FIRST, Err(ErrorCode::OFFSET_NOT_AVAILABLE))]));
}
