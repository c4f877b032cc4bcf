//! A `nats-server` of one's own, on the loopback address.
#![allow(dead_code, reason = "the benchmark and the upgrade use a part of it")]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// It is killed when this is dropped.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("{command:?} did not start: {error}")))
    }

    pub fn kill(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Server {
    process: Process,
    port: String,
}

impl Server {
    /// On a port that it chooses.
    pub fn start() -> Self {
        Self::on("-1")
    }

    /// With these lines for its configuration.
    pub fn with(settings: &str) -> Self {
        let file = std::env::temp_dir().join(format!("fiberize-nats-{}.conf", std::process::id()));
        std::fs::write(&file, settings).unwrap();
        let server = Self::run(Command::new("nats-server").arg("-c").arg(&file), "-1");
        std::fs::remove_file(file).unwrap();
        server
    }

    /// Returns once it has stopped, which on a busy machine is some time after the signal.
    pub fn suspend(&self) {
        self.signal("STOP");
        while !std::fs::read_to_string(format!("/proc/{}/status", self.process.0.id())).unwrap().contains("(stopped)") {
            std::thread::yield_now();
        }
    }

    pub fn resume(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let order = format!("kill -{name} {}", self.process.0.id());
        assert!(Command::new("sh").args(["-c", &order]).status().unwrap().success());
    }

    fn on(port: &str) -> Self {
        Self::run(&mut Command::new("nats-server"), port)
    }

    fn run(command: &mut Command, port: &str) -> Self {
        let mut process = Process::start(command.args(["-a", "127.0.0.1", "-p", port]).stderr(Stdio::piped()));
        let mut log = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let port = log.find_map(|line| Some(line.split_once("client connections on 127.0.0.1:")?.1.to_owned()));
        std::thread::spawn(move || log.count());
        Self { process, port: port.expect("nats-server ended before it listened") }
    }

    pub fn address(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// Kills it, and starts another on the same port.
    pub fn restart(&mut self) {
        self.process.kill();
        *self = Self::on(&self.port);
    }
}
