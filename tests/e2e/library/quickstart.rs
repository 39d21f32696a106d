//! The example that new users start from.

use super::{Server, block_on};

#[path = "../../../examples/quickstart.rs"]
#[expect(dead_code, reason = "its `main` is not called here")]
mod example;

#[test]
fn each_run_reads_its_own_messages() {
    let server = Server::start();
    for _ in 0..2 {
        let words = block_on(example::quickstart(server.address())).unwrap();
        assert_eq!(words, ["wheel", "sluice", "weir"]);
    }
}
