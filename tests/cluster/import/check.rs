//! `raftmq import --check`.

use std::process::Command;

use testkit::{Redis, ValueExt, raftmq_command};

use super::contents::add_everything;
use super::{assert_incomplete, on_every_server, start_server, url};
use crate::support::{BINARY, output_of};

fn check(source: &str) -> Command {
    let mut command = raftmq_command(BINARY);
    command.args(["import", "--check", source]);
    command
}

on_every_server!(an_application_that_will_work_passes_however_often_it_is_checked);
fn an_application_that_will_work_passes_however_often_it_is_checked(version: &str) {
    let redis = start_server(version, &[]);
    add_everything(&mut redis.client(), version);
    for _ in 0..2 {
        let output = output_of(&mut check(&url(redis.address())));
        assert!(output.contains("Keys checked: 368.") && output.contains("Nothing was found"));
    }
}

#[test]
fn commands_keys_and_settings_that_would_not_work_are_listed() {
    let settings = ["--databases", "32", "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"];
    let redis = Redis::start_with(&settings);
    let mut source = redis.client();
    source.call(&["ARSET", "array\x1b[2J", "0", "a"]).integer();
    source.run_all(
        "GEOADD places 1 1 a\nGEOPOS places a\nGEOPOS places a\nSETRANGE huge 70000000 x
        MEMORY PURGE\nSAVE\nCONFIG SET notify-keyspace-events Ex\nSELECT 20\nSET far 1\nSAVE",
    );
    let keys = [
        r"Refused: db 0 key array\x1b[2J: raftmq does not have the type array",
        "Refused: db 0 key huge: it has an item of over 64 MiB",
        "Refused: db 20, with 1 keys",
    ];
    let others = [
        "Refused: the command GEOPOS, which was called 2 times",
        "Refused: the command MEMORY PURGE",
        "for operators and replicas: SAVE",
        "evicts keys by allkeys-lru",
        "CONFIG SET notify-keyspace-events xE",
    ];
    let output =
        assert_incomplete(&mut check(&url(redis.address())), &[&keys[..], &others].concat());
    assert!(!output.contains("key places"), "{output}");
    assert_incomplete(&mut check(redis.dump_file().to_str().unwrap()), &keys);
}

#[test]
fn a_user_who_may_not_read_the_statistics_gets_no_clean_bill() {
    let redis = Redis::start();
    redis.client().run("ACL SETUSER default -info");
    assert_incomplete(&mut check(&url(redis.address())), &["could not be checked", "NOPERM"]);
}
