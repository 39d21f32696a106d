use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use crate::keeper::{Extra, Sizes};
use crate::{Abandoned, Account, Amount, Claim, Reserve, Space};

const MIB: u64 = 1 << 20;
const PLENTY: Amount = Amount { bytes: 1000 * MIB, files: 10_000 };

fn measure(space: &Space, available: Amount) {
    let sizes = Sizes::of(1024 * MIB, 2);
    space.measure(|| available, |claim| sizes.limit(claim, sizes.base, true));
}

/// Runs up debts of `each` until one is refused, and returns their sum.
fn exhaust(accounts: &mut [Account], each: Amount, claim: Claim) -> Amount {
    let mut sum = Amount::NONE;
    for turn in 0.. {
        let (account, mut part) = (&mut accounts[turn % accounts.len()], Amount::NONE);
        if !account.admits(each, claim) {
            break;
        }
        account.revise(&mut part, each);
        sum = sum + each;
    }
    sum
}

#[test]
fn cores_share_one_measurement_and_each_claim_goes_deeper() {
    let space = Space::default();
    measure(&space, PLENTY);
    let mut accounts = [Account::new(space.clone()), Account::new(space.clone())];
    let taken = Claim::ALL.map(|claim| exhaust(&mut accounts, Amount::of_bytes(MIB), claim));
    assert_eq!(taken.map(|amount| amount.bytes / MIB), [947, 8, 16, 18]);
    assert!(Claim::ALL.iter().all(|claim| space.refuses(*claim)));

    // Nothing is written yet, so the disk looks as empty as before.
    measure(&space, PLENTY);
    assert!(space.refuses(Claim::Produce));
    drop(accounts);
    measure(&space, PLENTY);
    assert_eq!((space.refuses(Claim::Produce), space.owed()), (false, Amount::NONE));
}

#[test]
fn what_is_written_comes_back_only_with_a_measurement() {
    let space = Space::default();
    measure(&space, PLENTY);
    let (mut account, mut part) = (Account::new(space.clone()), Amount::NONE);
    let most = Amount::of_bytes(600 * MIB);
    account.revise(&mut part, most);
    account.revise(&mut part, Amount::NONE);
    assert!(!account.admits(most, Claim::Produce));
    assert!(account.admits(Amount::of_bytes(MIB), Claim::Produce), "a small batch still fits");
    measure(&space, PLENTY);
    assert!(account.admits(most, Claim::Produce));
}

#[test]
fn writes_resume_only_well_above_the_floor() {
    let space = Space::default();
    let refusals = [53, 51, 53, 67, 69].map(|free| {
        measure(&space, Amount { bytes: free * MIB, ..PLENTY });
        space.refuses(Claim::Produce)
    });
    assert_eq!(refusals, [false, true, true, true, false]);
}

#[test]
fn inodes_run_out_like_bytes() {
    let space = Space::default();
    measure(&space, Amount { files: 200, ..PLENTY });
    let each = Amount { bytes: 1, files: 4 };
    assert_eq!(exhaust(&mut [Account::new(space.clone())], each, Claim::Produce).files, 112);
    assert!(space.refuses(Claim::Produce) && !space.refuses(Claim::Coordinate));
}

#[test]
fn the_reserve_remembers_a_debt_for_a_minute() {
    let began = Instant::now();
    let mut extra = Extra { amount: Amount::NONE, needed_at: began };
    let held = [(0, 8), (1, 40), (61, 4), (62, 4)].map(|(second, wanted)| {
        extra.revise(Amount::of_bytes(wanted), began + Duration::from_secs(second)).bytes
    });
    assert_eq!(held, [8, 40, 40, 4]);
}

fn full() -> io::Error {
    ErrorKind::StorageFull.into()
}

#[test]
fn a_reserve_goes_slice_by_slice_and_then_writes_wait() {
    let directory = tempfile::tempdir().unwrap();
    let (path, target) = (directory.path().join("log/file"), Amount { bytes: MIB, files: 2 });
    assert!(Reserve::within(directory.path()).keep(target, Amount::NONE));
    let reserve = Reserve::within(directory.path());
    assert_eq!(reserve.survey().1, target);

    let (mut first, mut second) = (reserve.begin(), reserve.begin());
    for shortage in [&mut first, &mut second] {
        assert_eq!(reserve.relieve(shortage, &path, full()).unwrap(), Duration::ZERO);
    }
    assert_eq!(reserve.survey().1.bytes, MIB / 2, "one slice serves all who failed before it");
    while reserve.survey().1 != Amount::NONE {
        assert_eq!(reserve.relieve(&mut first, &path, full()).unwrap(), Duration::ZERO);
    }
    assert!(reserve.relieve_and_refuse(&mut first, &path, full()).unwrap() > Duration::ZERO);
    assert!(reserve.space().is_stalled() && reserve.space().refuses(Claim::Coordinate));

    reserve.space().abandon(directory.path().join("log"));
    let error = reserve.relieve(&mut first, &path, full()).unwrap_err();
    assert!(error.downcast::<Abandoned>().is_ok());
    drop(first);
    assert!(!reserve.space().is_stalled());

    reserve.stop_waiting();
    let error = reserve.insist(directory.path(), || Err::<(), _>(full())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StorageFull);
}

#[test]
fn a_sparse_copy_is_filled_in() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("reserve")).unwrap();
    File::create(directory.path().join("reserve/blocks")).unwrap().set_len(MIB).unwrap();
    let reserve = Reserve::within(directory.path());
    assert_eq!(reserve.survey().1, Amount::NONE);
    assert!(reserve.keep(Amount::of_bytes(MIB), Amount::NONE));
    assert_eq!(reserve.survey().1.bytes, MIB);
}
