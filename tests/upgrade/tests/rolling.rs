//! It starts a `nats-server`, which must be on the path.

#[path = "../../nats/server.rs"]
mod server;

use std::io::{BufRead, BufReader};
use std::process::Command;

use server::{Process, Server};

const OLD: &str = env!("CARGO_BIN_EXE_old");
const NEW: &str = env!("CARGO_BIN_EXE_new");

fn serve(build: &str, server: &Server) -> Process {
    let (output, input) = std::io::pipe().unwrap();
    let process = Process::start(Command::new(build).args([&server.address(), "serve"]).stdout(input));
    assert_eq!(BufReader::new(output).lines().next().unwrap().unwrap(), "serving");
    process
}

fn answers(build: &str, server: &Server) -> Vec<String> {
    let output = Command::new(build).args([&server.address(), "use"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout.lines().map(Result::unwrap).collect()
}

#[test]
fn each_build_of_the_client_works_before_and_after_the_store_is_upgraded() {
    let server = Server::start();
    let of_the_old_client = [r#"Ok(Some(Entry { text: "old", cents: 101 }))"#, "Ok(None)"];

    let mut store = serve(OLD, &server);
    assert_eq!(answers(OLD, &server), of_the_old_client);
    let without_owner = r#"Ok(Some(Record { cents: 101, owner: None, text: "new" }))"#;
    assert_eq!(answers(NEW, &server), ["Err(Refused(Malformed))", without_owner, "Ok(None)"]);

    store.kill();
    let _store = serve(NEW, &server);
    assert_eq!(answers(OLD, &server), of_the_old_client);
    let with_owner = r#"Ok(Some(Record { cents: 101, owner: Some("shop"), text: "new" }))"#;
    assert_eq!(answers(NEW, &server), ["Ok(1)", with_owner, "Ok(None)"]);
}
