//! Regular expressions that clients give.

use millrace_protocol::ErrorCode;
use regex_lite::{Regex, RegexBuilder};

use crate::GroupError;
use crate::limits::{COMPILED_PATTERN_BYTES, PATTERN_BYTES};

/// It has to match a whole name. `purpose` is what the error calls it.
pub(crate) fn compile(text: &str, purpose: &str) -> Result<Regex, GroupError> {
    let refuse = |reason: String| {
        let message = format!("the {purpose} is not a valid regular expression: {reason}");
        GroupError::new(ErrorCode::INVALID_REGULAR_EXPRESSION, message)
    };
    if text.len() > PATTERN_BYTES {
        return Err(refuse(format!("it is longer than {PATTERN_BYTES} bytes")));
    }
    let build = |text: &str| {
        let compiled = RegexBuilder::new(text).size_limit(COMPILED_PATTERN_BYTES).build();
        compiled.map_err(|error| refuse(error.to_string()))
    };
    // Alone first, or the brackets could make sense of a text such as `a)(b`.
    build(text).and_then(|_| build(&format!("^(?:{text})$")))
}
