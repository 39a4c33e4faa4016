//! A running `raftmq import --follow`.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use crate::{Process, Scratch, Signal, raftmq_command, wait_until};

pub struct Importer {
    pub process: Process,
    _scratch: Scratch,
}

impl Importer {
    pub fn spawn(
        binary: impl AsRef<Path>,
        source: SocketAddr,
        target: SocketAddr,
        flags: &[&str],
    ) -> Self {
        let urls = [source, target].map(|address| format!("redis://{address}"));
        Self::run(raftmq_command(binary).args(["import", "--follow"]).args(flags).args(urls))
    }

    pub fn run(command: &mut Command) -> Self {
        let scratch = Scratch::new("importer");
        Self { process: Process::spawn(command, &scratch.join("log")), _scratch: scratch }
    }

    /// Returns once it has the source's keys, and applies what comes after.
    #[track_caller]
    pub fn start(binary: impl AsRef<Path>, source: SocketAddr, target: SocketAddr) -> Self {
        let mut importer = Self::spawn(binary, source, target, &[]);
        importer.wait_for("Following");
        importer
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        wait_until(&format!("the importer says {text:?}"), || {
            self.process.assert_running();
            self.process.output().contains(text)
        });
    }

    /// Presses Ctrl-C. Returns whether it then succeeded, and all that it printed.
    #[track_caller]
    pub fn interrupt(&mut self) -> (bool, String) {
        self.process.signal(Signal::INT);
        (self.process.wait().success(), self.process.output())
    }

    /// As [`Self::interrupt`], but it must succeed.
    #[track_caller]
    pub fn finish(&mut self) -> String {
        let (succeeded, output) = self.interrupt();
        assert!(succeeded, "the importer failed:\n{output}");
        output
    }
}
