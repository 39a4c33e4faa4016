//! Real servers load what is written, and what they write is read.

use std::fs;
use std::io::{BufRead, BufReader, Read};

use rdb::{Consumer, Counters, Entry, Group, Item, Key, Kind, Part, Pending, StreamId, Version};
use testkit::{Client, Redis, Scratch, ValueExt};

use crate::damage::mangle;
use crate::samples::{read_file, read_payload, samples, write_file, write_payload};

const LIBRARY: &[u8] = b"#!lua name=jobs\nredis.register_function('f', function() return 1 end)";

fn start(version: Version, arguments: &[&str]) -> Redis {
    match version {
        Version::Redis6_2 => Redis::start_version_with("6.2", arguments),
        Version::Redis7_0 => Redis::start_version_with("7.0", arguments),
        Version::Valkey9 => Redis::start_valkey_with(arguments),
        _ => Redis::start_with(arguments),
    }
}

fn dump(client: &mut Client, key: &[u8]) -> Vec<u8> {
    client.call(&[b"DUMP", key]).bytes().to_vec()
}

fn restore(client: &mut Client, key: &[u8], payload: &[u8]) {
    assert_eq!(client.call(&[b"RESTORE", key, b"0", payload, b"REPLACE"]).text(), "OK");
}

/// The server converts what it loads to its own encodings, and compresses what it writes.
fn exchange_files_and_payloads(version: Version) {
    let (samples, scratch) = (samples(version as u64, 180, version), Scratch::new("rdb"));
    let path = scratch.join("dump.rdb");
    fs::write(&path, write_file(&samples, version)).unwrap();
    let directory = scratch.path().to_str().unwrap();
    let server = start(version, &["--dir", directory, "--sanitize-dump-payload", "yes"]);
    let mut client = server.client();
    assert_eq!(client.run("SAVE").text(), "OK");
    let (saved, _) = read_file(&fs::read(path).unwrap()[..]).unwrap();
    assert_eq!(saved.len(), samples.len());
    let mut noticed = 0;
    for (saved, sample) in saved.iter().zip(&samples) {
        assert_eq!(saved, sample);
        restore(&mut client, b"copy", &write_payload(sample, version));
        let payload = dump(&mut client, b"copy");
        assert_eq!(read_payload(&payload).unwrap(), sample.1);
        noticed += if payload.len() < 1000 { mangle(&payload, 50) } else { 0 };
    }
    assert!(noticed > 1000, "{noticed}");
}

#[test]
fn redis_6_2_exchanges_files_and_payloads() {
    exchange_files_and_payloads(Version::Redis6_2);
}

#[test]
fn redis_7_0_exchanges_files_and_payloads() {
    exchange_files_and_payloads(Version::Redis7_0);
}

#[test]
fn redis_8_8_exchanges_files_and_payloads() {
    exchange_files_and_payloads(Version::Redis8_8);
}

#[test]
fn valkey_exchanges_files_and_payloads() {
    exchange_files_and_payloads(Version::Valkey9);
}

#[test]
fn a_stream_is_read_without_its_deleted_entries_and_with_its_groups() {
    let id = |ms| StreamId { ms, seq: 0 };
    for version in [Version::Redis6_2, Version::Redis7_0, Version::Redis8_8, Version::Valkey9] {
        let server = start(version, &[]);
        let mut client = server.client();
        for line in ["XADD s 1 a 1", "XADD s 2 a 2", "XADD s 3 b 3", "XGROUP CREATE s g 0"] {
            client.run(line);
        }
        client.run("XREADGROUP GROUP g ann STREAMS s >");
        client.run("XCLAIM s g ann 0 2 TIME 1234 RETRYCOUNT 7");
        client.run("XACK s g 1 3");
        client.run("XDEL s 2");
        let mut parts = read_payload(&dump(&mut client, b"s")).unwrap();
        assert!(matches!(parts.remove(4), Part::Consumer(Consumer { name, .. }) if name == b"ann"));
        let (entries_added, deleted) = if version == Version::Redis6_2 { (2, 0) } else { (3, 2) };
        let (last_id, max_deleted_id) = (id(3), id(deleted));
        let (entries_read, owner) = (Some(entries_added), Some(b"ann".to_vec()));
        let expected = [
            Part::Entry(Entry { id: id(1), words: vec![b"a".to_vec(), b"1".to_vec()] }),
            Part::Entry(Entry { id: id(3), words: vec![b"b".to_vec(), b"3".to_vec()] }),
            Part::Counters(Counters { length: 2, last_id, entries_added, max_deleted_id }),
            Part::Group(Group { name: b"g".to_vec(), last_delivered: id(3), entries_read }),
            Part::Pending(Pending { id: id(2), owner, delivered_at: 1234, deliveries: 7 }),
        ];
        assert_eq!(parts, expected, "{version:?}");
    }
}

#[test]
fn the_size_that_servers_encode_differently_is_read_from_both_and_hidden_from_the_older() {
    let (old, new) = (start(Version::Redis7_0, &[]), Redis::start());
    let (mut old, mut new) = (old.client(), new.client());
    old.run(&format!("XADD s 1 a {}", "x".repeat(16_378)));
    let parts = read_payload(&dump(&mut old, b"s")).unwrap();
    let key = Key { database: 0, name: vec![], kind: Kind::Stream, expires_at: None };
    let payload = write_payload(&(key, parts.clone()), Version::Redis7_0);
    assert!(old.call(&[&b"RESTORE"[..], b"t", b"0", &payload]).error().contains("version"));
    restore(&mut new, b"s", &payload);
    assert_eq!(new.run("XRANGE s - +"), old.run("XRANGE s - +"));
    assert_eq!(read_payload(&dump(&mut new, b"s")).unwrap(), parts);
}

#[test]
fn a_compressed_string_is_read_across_pieces() {
    let server = Redis::start();
    let (mut client, mut rng) = (server.client(), fastrand::Rng::with_seed(6));
    let text = (0..5000).map(|_| rng.u8(..)).collect::<Vec<_>>().repeat(500);
    client.call(&[&b"SET"[..], b"k", &text]);
    let payload = dump(&mut client, b"k");
    assert!(payload.len() < text.len() / 2);
    assert!(read_payload(&payload).unwrap() == [Part::Bytes(text)]);
}

#[test]
fn libraries_pass_both_ways() {
    for version in [Version::Redis7_0, Version::Redis8_8, Version::Valkey9] {
        let server = start(version, &[]);
        let (mut client, payload) = (server.client(), rdb::write_libraries([LIBRARY]));
        assert_eq!(client.call(&[&b"FUNCTION"[..], b"RESTORE", &payload]).text(), "OK");
        assert_eq!(
            rdb::read_libraries(client.run("FUNCTION DUMP").bytes(), 999).unwrap(),
            [LIBRARY]
        );
    }
}

#[test]
fn arrays_module_values_and_the_facts_of_a_cluster_are_skipped() {
    let server = Redis::start_with(&["--maxmemory-policy", "allkeys-lfu"]);
    let mut client = server.client();
    client.run("ARSET a 0 short 12 1.5 a-string-that-is-not-short");
    client.run("ARINSERT b one two");
    client.run("VADD c VALUES 2 1 2 point");
    client.run("SET d text");
    client.call(&[b"FUNCTION", &b"LOAD"[..], LIBRARY]);
    client.run("SAVE");
    let (keys, others) = read_file(&fs::read(server.dump_file()).unwrap()[..]).unwrap();
    let kinds: Vec<_> = keys.into_iter().map(|(key, _)| key.kind).collect();
    assert_eq!(kinds, [Kind::Array, Kind::Array, Kind::Module("vectorset".into()), Kind::String]);
    assert!(others.contains(&Item::Library(LIBRARY.to_vec())));
    assert!(others.contains(&Item::Aux { name: "redis-bits".into(), value: "64".into() }));

    for version in [Version::Redis8_8, Version::Valkey9] {
        let bus = testkit::Port::reserve();
        let mut arguments = vec!["--cluster-enabled", "yes", "--maxmemory-policy", "allkeys-lru"];
        let port = bus.number().to_string();
        arguments.extend(["--cluster-port", &port]);
        let server = start(version, &arguments);
        let mut client = server.client();
        client.run("CLUSTER ADDSLOTSRANGE 0 16383");
        testkit::wait_until("the cluster takes writes", || {
            client.run("CLUSTER INFO").text().contains("cluster_state:ok")
        });
        assert_eq!([client.run("SET k v").text(), client.run("SAVE").text()], ["OK", "OK"]);
        let (keys, _) = read_file(&fs::read(server.dump_file()).unwrap()[..]).unwrap();
        assert_eq!(keys[0].1, [Part::Bytes(b"v".to_vec())]);
    }
}

#[test]
fn a_diskless_snapshot_is_read_up_to_its_mark() {
    let server = Redis::start_with(&["--repl-diskless-sync-delay", "0"]);
    let mut client = server.client();
    client.run("RPUSH jobs a b");
    client.run("REPLCONF capa eof");
    client.begin("PSYNC ? -1");
    let mut link = BufReader::new(client.stream());
    let mut lines = link.by_ref().lines().map(Result::unwrap);
    let mark = lines.find_map(|line| line.strip_prefix("$EOF:").map(str::to_owned)).unwrap();
    let (keys, _) = read_file(&mut link).unwrap();
    assert_eq!(keys[0].1, [Part::Element(b"a".to_vec()), Part::Element(b"b".to_vec())]);
    let mut rest = [0; 40];
    link.read_exact(&mut rest).unwrap();
    assert_eq!(rest, mark.as_bytes());
}
