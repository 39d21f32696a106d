//! The search behind both built-in policies.
//!
//! Brokers, leaders and cores are three [`Axis`](scale::Axis)es along which the same few
//! algorithms even a [`Scale`](scale::Scale). Load is evened only with busy partitions and counts
//! only with the others, whose load is taken as none. So neither can undo the other's work.

mod board;
mod copies;
mod cores;
mod counts;
mod leaders;
mod loads;
mod repair;
mod scale;

use self::board::Board;
use self::copies::Copies;
use self::leaders::Leaders;
use self::loads::Gain;
use crate::{CurrentLayout, ExpectedLayout, PolicyError};

/// The least change in some core's or broker's load that is worth each kind of step.
const CORE_GAIN: f64 = 0.08;
const LEADER_GAIN: f64 = 0.12;
const COPY_GAIN: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    Counts,
    Load,
}

pub(crate) fn arrange(current: &CurrentLayout, goal: Goal) -> Result<ExpectedLayout, PolicyError> {
    let mut board = Board::new(current, goal)?;
    repair::assign_awaiting(&mut board);
    repair::separate_racks(&mut board);
    if goal == Goal::Load {
        repair::relieve_disks(&mut board);
    }

    if board.has_load() {
        let is_unfinished = current.is_unfinished;
        let gain = Gain::new(LEADER_GAIN, is_unfinished.leader);
        loads::even(&mut Leaders::scale(&board, Goal::Load), &mut Leaders(&mut board), gain);
        if !current.is_disturbed {
            let gain = Gain::new(COPY_GAIN, is_unfinished.brokers);
            loads::even(&mut Copies::scale(&board, Goal::Load), &mut Copies(&mut board), gain);
            let gain = Gain::new(LEADER_GAIN, is_unfinished.leader);
            loads::even(&mut Leaders::scale(&board, Goal::Load), &mut Leaders(&mut board), gain);
        }
    }
    counts::even(&mut Copies::scale(&board, Goal::Counts), &mut Copies(&mut board));
    // Evening may have freed room that a partition was waiting for.
    repair::assign_awaiting(&mut board);
    counts::even(&mut Leaders::scale(&board, Goal::Counts), &mut Leaders(&mut board));

    Ok(cores::arrange(&board, Gain::new(CORE_GAIN, current.is_unfinished.cores)))
}
