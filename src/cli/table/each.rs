//! One change made to each of several topics or groups.

use serde_json::{Value, json};

use super::{Block, Format};
use crate::cli::{Failure, output};

impl Format {
    /// Goes on after a failure, and then fails itself. `key` says what the names are, and `change`
    /// gives a word or two for what it did.
    pub(crate) async fn change_each(
        self,
        key: &str,
        names: &[String],
        change: impl AsyncFn(&str) -> Result<&'static str, Failure>,
    ) -> Result<(), Failure> {
        // Nothing is printed until the end, so that a closed pipe cannot cut the work short.
        let (mut done, mut failure) = (Vec::new(), None);
        for (index, name) in names.iter().enumerate() {
            if names[..index].contains(name) {
                continue;
            }
            match change(name).await {
                Ok(result) => done.push(json!({ key: name, "result": result })),
                Err(error) => {
                    if let Some(earlier) = failure.replace(error) {
                        output::note(format_args!("error: {earlier}"));
                    }
                }
            }
        }
        let table = |rows: &Value| [Block::table(rows, &[key, "result"]).unless_empty()];
        let printed = self.print(&done.into(), table);
        failure.map_or(printed, Err)
    }
}
