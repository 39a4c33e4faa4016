use std::env;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Client, Port, Process, Scratch, Value, ValueExt, wait_until};

/// A program that `scripts/setup` installs, such as `bin/redis-cli`.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    // Cargo sets the variable. Its value at build time serves a test binary run by hand.
    let tools = env::var_os("RAFTMQ_TOOLS").or(option_env!("RAFTMQ_TOOLS").map(Into::into));
    match tools.map(|tools| Path::new(&tools).join(name)) {
        Some(path) if path.exists() => path,
        _ => panic!("$RAFTMQ_TOOLS/{name} is missing: run scripts/setup first"),
    }
}

/// A real Redis or Valkey server, which keeps nothing on disk unless told to.
#[derive(Debug)]
pub struct Redis {
    process: Process,
    port: Port,
    scratch: Scratch,
}

impl Redis {
    #[track_caller]
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts it with more arguments, such as `["--appendonly", "yes"]`, and waits until it serves.
    #[track_caller]
    pub fn start_with(arguments: &[&str]) -> Self {
        Self::start_program("bin/redis-server", arguments)
    }

    /// An older version, such as `7.0`, which `scripts/setup-frameworks` installs.
    #[track_caller]
    pub fn start_version(version: &str) -> Self {
        Self::start_version_with(version, &[])
    }

    #[track_caller]
    pub fn start_version_with(version: &str, arguments: &[&str]) -> Self {
        Self::start_program(&format!("redis-{version}/bin/redis-server"), arguments)
    }

    /// Valkey, which `scripts/setup-frameworks` installs.
    #[track_caller]
    pub fn start_valkey() -> Self {
        Self::start_valkey_with(&[])
    }

    #[track_caller]
    pub fn start_valkey_with(arguments: &[&str]) -> Self {
        Self::start_program("valkey/bin/valkey-server", arguments)
    }

    #[track_caller]
    fn start_program(program: &str, arguments: &[&str]) -> Self {
        let (port, scratch) = (Port::reserve(), Scratch::new("redis"));
        let mut command = Command::new(tool(program));
        command.current_dir(scratch.path());
        command.args(["--bind", "127.0.0.1", "--port", &port.number().to_string(), "--save", ""]);
        let process = Process::spawn(command.args(arguments), &scratch.join("redis.log"));
        let mut redis = Self { process, port, scratch };
        wait_until("Redis serves", || {
            redis.process.assert_running();
            match Client::try_connect(redis.address()).and_then(|mut it| it.try_run("DBSIZE")) {
                Ok(Value::Error(message)) => !message.starts_with(b"LOADING"),
                reply => reply.is_ok(),
            }
        });
        redis
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Where `SAVE` writes.
    pub fn dump_file(&self) -> PathBuf {
        self.scratch.join("dump.rdb")
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.address())
    }
}

/// A Redis Cluster of two masters.
pub struct RedisCluster {
    pub masters: [Redis; 2],
    _buses: [Port; 2],
}

impl RedisCluster {
    /// The first master has the slots below `boundary`.
    pub fn start(boundary: u16, arguments: &[&str]) -> Self {
        let buses = [(); 2].map(|()| Port::reserve());
        let masters = buses.each_ref().map(|bus| {
            let own = ["--cluster-enabled", "yes", "--cluster-port", &bus.number().to_string()];
            Redis::start_with(&[&own, arguments].concat())
        });
        let mut clients = masters.each_ref().map(Redis::client);
        clients[0].run(&format!("CLUSTER ADDSLOTSRANGE 0 {}", boundary - 1));
        clients[1].run(&format!("CLUSTER ADDSLOTSRANGE {boundary} 16383"));
        let (port, bus) = (masters[1].address().port(), buses[1].number());
        clients[0].run(&format!("CLUSTER MEET 127.0.0.1 {port} {bus}"));
        wait_until("the cluster is up", || {
            clients.iter_mut().all(|it| it.run("CLUSTER INFO").text().contains("cluster_state:ok"))
        });
        Self { masters, _buses: buses }
    }
}
