//! The frames of links between brokers: a size, a bincode list, and the records of any pushes.

use std::io;

use bytes::{Buf, Bytes};
use millrace_protocol::SIZE_BYTES;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::transactions::Letter;
use crate::{Answer, Push};

/// What a frame's list may claim once decoded, so that a false length is never allocated.
pub const LIST_BYTES: usize = 64 << 20;

fn begin(list: &impl Serialize, following_bytes: usize) -> Bytes {
    let mut frame = vec![0; SIZE_BYTES];
    let size = bincode::serde::encode_into_std_write(list, &mut frame, bincode::config::standard());
    let size = size.expect("messages are plain data") + following_bytes;
    frame[..SIZE_BYTES].copy_from_slice(&(size as u32).to_be_bytes());
    frame.into()
}

/// All of a frame but the records, which follow it in order.
pub fn begin_pushes(pushes: &[Push]) -> Bytes {
    let sized: Vec<(_, usize)> =
        pushes.iter().map(|push| (push, push.records.iter().map(Bytes::len).sum())).collect();
    begin(&sized, sized.iter().map(|(_, bytes)| bytes).sum())
}

pub fn encode_answers(answers: &[Answer]) -> Bytes {
    begin(&answers, 0)
}

pub fn encode_letters(letters: &[Letter]) -> Bytes {
    begin(&letters, 0)
}

pub fn malformed(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

fn take_list<T: DeserializeOwned>(frame: &mut Bytes) -> io::Result<Vec<T>> {
    let config = bincode::config::standard().with_limit::<LIST_BYTES>();
    let (list, used) = bincode::serde::decode_from_slice(frame, config).map_err(malformed)?;
    frame.advance(used);
    Ok(list)
}

/// This and those after it take a frame without its size.
pub fn decode_pushes(mut frame: Bytes) -> io::Result<Vec<Push>> {
    let sized = take_list::<(Push, usize)>(&mut frame)?.into_iter();
    sized
        .map(|(push, bytes)| match bytes {
            0 => Ok(push),
            _ if bytes > frame.len() => Err(malformed("a frame ends before its records do")),
            _ => Ok(Push { records: vec![frame.split_to(bytes)], ..push }),
        })
        .collect()
}

pub fn decode_answers(mut frame: Bytes) -> io::Result<Vec<Answer>> {
    take_list(&mut frame)
}

pub fn decode_letters(mut frame: Bytes) -> io::Result<Vec<Letter>> {
    take_list(&mut frame)
}
