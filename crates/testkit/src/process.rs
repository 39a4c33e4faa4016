use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

pub use rustix::process::Signal;
use rustix::process::{Pid, WaitId, WaitIdOptions, kill_process, waitid};

use crate::{Scratch, wait_for};

/// A child process. It and its own children end when this is dropped, or when the test's process
/// ends in any way.
#[derive(Debug)]
pub struct Process {
    child: Child,
    /// Leads the child's process group, and kills the group when our pipe to it closes.
    watchdog: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, appending what it prints to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let output = || {
            File::options().create(true).append(true).open(log).expect("cannot open the log file")
        };
        let watchdog = Command::new("sh")
            .args(["-c", "read -r line; kill -KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("cannot start sh");
        let child = command
            .process_group(Pid::from_child(&watchdog).as_raw_pid())
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self { child, watchdog, log: log.to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Signals the process alone, not its children. After `STOP` it waits until all threads have stopped.
    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        self.assert_running();
        self.signal_if_running(signal);
        if signal == Signal::STOP {
            let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(Pid::from_child(&self.child)), options).expect("cannot wait for it");
        }
    }

    pub fn signal_if_running(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("cannot signal the process");
        }
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("cannot wait for the process")
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process exits", || self.exit_status())
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            panic!("the process ended with {status}:\n{}", self.output());
        }
    }

    /// All that is in its log so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // Waiting closes the pipe first.
        let _ = self.watchdog.wait();
    }
}

/// Runs a program to its end. Returns whether it succeeded, and all that it printed.
#[track_caller]
pub fn finish(command: &mut Command) -> (bool, String) {
    let scratch = Scratch::new("command");
    let mut process = Process::spawn(command, &scratch.join("output"));
    (process.wait().success(), process.output())
}

#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let (succeeded, output) = finish(command);
    assert!(succeeded, "{command:?} failed:\n{output}");
    output
}

#[cfg(test)]
mod tests {
    use rustix::process::test_kill_process;

    use super::*;
    use crate::Scratch;

    #[test]
    fn dropping_a_process_ends_it() {
        let scratch = Scratch::new("process");
        let process = Process::spawn(Command::new("sleep").arg("600"), &scratch.join("log"));
        let pid = Pid::from_child(&process.child);
        assert!(test_kill_process(pid).is_ok());
        drop(process);
        assert!(test_kill_process(pid).is_err());
    }
}
