//! Commands that run this suite's programs with the packages that `scripts/setup-frameworks` pins.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::tool;

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/frameworks").join(path)
}

/// A program of the Python environment, and its arguments.
pub fn python_tool(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(tool(&format!("venv/bin/{}", words.next().unwrap())));
    command.args(words).env("PYTHONPATH", source("python")).env("PYTHONUNBUFFERED", "1");
    // Set-up leaves the packages uncompiled, so each start would otherwise compile them again.
    command.env_remove("PYTHONDONTWRITEBYTECODE");
    command
}

/// Imports the module rather than running it, since frameworks name a job after its module.
pub fn python(module: &str, function: &str) -> Command {
    let mut command = python_tool("python -c");
    command.arg(format!("import {module}; {module}.{function}()"));
    command
}

/// arq needs an older redis-py than the others, so it has packages of its own.
pub fn with_arq(mut command: Command) -> Command {
    command.env("PYTHONPATH", env::join_paths([tool("arq"), source("python")]).unwrap());
    command
}

pub fn node(script: &str, function: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(source("node").join(script)).arg(function);
    command.env("NODE_PATH", tool("node/node_modules"));
    command
}

pub fn ruby(script: &str) -> Command {
    let mut command = Command::new("ruby");
    command.arg(source("ruby").join(script));
    command
}

pub fn sidekiq(script: &str) -> Command {
    let mut command = Command::new("sidekiq");
    command.arg("--require").arg(source("ruby").join(script));
    command.arg("--config").arg(source("ruby/sidekiq.yml"));
    command
}
