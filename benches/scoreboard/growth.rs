//! How the time of each command that handles many elements grows with their number.

use std::io::Read;
use std::time::Instant;

use anyhow::{Result, ensure};
use resp::Request;
use testkit::Client;

use crate::Options;
use crate::report::{Samples, Table, decimals};
use crate::systems::System;

const SIZES: [usize; 2] = [20_000, 200_000];
const SHOWN: usize = 8;

/// In order, since each works on what the earlier ones left. `N` is the size and `HALF` half of it.
/// The words after `...` are repeated for each number below the size, which takes the place of `#`.
/// A line that begins with `...` is a pipeline.
const COMMANDS: &[&str] = &[
    "MSET ... key# #",
    "MGET ... key#",
    "EXISTS ... key#",
    "KEYS *",
    "SCAN 0 COUNT N",
    "DEL ... key#",
    "RPUSH list ... #",
    "LRANGE list 0 -1",
    "LPOS list none",
    "SORT list DESC STORE sorted",
    "COPY list copy",
    "LREM copy 0 7",
    "LPOP copy HALF",
    "LPUSH same ... x",
    "LREM same HALF x",
    "... LINSERT same AFTER x #",
    "SADD set ... m#",
    "SMEMBERS set",
    "SMISMEMBER set ... m#",
    "SRANDMEMBER set HALF",
    "SUNIONSTORE union set set",
    "SINTERSTORE both set union",
    "SDIFF set both",
    "SPOP union HALF",
    "SREM both ... m#",
    "ZADD ranked ... # m#",
    "ZRANGE ranked 0 -1 WITHSCORES",
    "ZMSCORE ranked ... m#",
    "ZRANDMEMBER ranked HALF",
    "ZUNIONSTORE zunion 2 ranked set",
    "ZINTERSTORE zboth 2 ranked set",
    "ZRANGESTORE zcopy ranked 0 -1",
    "ZPOPMIN zunion HALF",
    "ZREMRANGEBYRANK zboth 1 -2",
    "ZREM zcopy ... m#",
    "HSET hash ... f# #",
    "HGETALL hash",
    "HMGET hash ... f#",
    "HRANDFIELD hash HALF",
    "HEXPIRE hash 9999 FIELDS N ... f#",
    "HPERSIST hash FIELDS N ... f#",
    "HDEL hash ... f#",
    "... APPEND text 0123456789",
    "... XADD stream 1#-1 f #",
    "XRANGE stream - +",
    "XGROUP CREATE stream group 0",
    "... XREADGROUP GROUP group worker COUNT 1 STREAMS stream >",
    "XPENDING stream group - + N",
    "XCLAIM stream group other 0 ... 1#-1",
    "XACK stream group ... 1#-1",
    "XDEL stream ... 1#-1",
    "... RPUSH queue# x",
    "UNLINK ... queue#",
];

pub fn measure(options: &Options) -> Result<String> {
    let mut rows = Vec::from_iter(COMMANDS.iter().map(|it| (it, <[Samples; 3]>::default())));
    for _ in 0..options.rounds {
        let [ours, theirs] =
            [System::Raftmq, System::OneRedis].map(|it| SIZES.map(|n| times(it, n)));
        let ([small, large], [their_small, their_large]) = (ours, theirs);
        let (small, large, their_small, their_large) = (small?, large?, their_small?, their_large?);
        for (at, (_, [growth, their_growth, milliseconds])) in rows.iter_mut().enumerate() {
            growth.push(large[at] / small[at]);
            their_growth.push(their_large[at] / their_small[at]);
            milliseconds.push(large[at] * 1000.0);
        }
    }
    rows.sort_by(|(_, [a, ..]), (_, [b, ..])| b.median().total_cmp(&a.median()));
    let title = format!("The {SHOWN} of {} commands whose time grows most", COMMANDS.len());
    let mut table = Table::new(&[&title, "Growth", "Redis's", "Milliseconds at 200,000"]);
    for (line, figures) in &rows[..SHOWN] {
        let name = line.split(' ').find(|word| *word != "...").unwrap_or_default();
        table.row(&format!("`{name}`"), figures.iter().map(|it| it.show(decimals(0))));
    }
    Ok(table.finish())
}

/// Each command's seconds, on fresh servers.
fn times(system: System, size: usize) -> Result<Vec<f64>> {
    let started = system.start();
    let mut client = Client::connect(started.target.address);
    COMMANDS.iter().map(|line| time(&mut client, &frames(line, size))).collect()
}

fn frames(line: &str, size: usize) -> Vec<u8> {
    let word = |word: &str| match word {
        "N" => size.to_string(),
        "HALF" => (size / 2).to_string(),
        _ => word.to_owned(),
    };
    let words = |text: &str| Vec::from_iter(text.split_whitespace().map(word));
    let frame = |words: Vec<String>| Request::new(&words).frame().to_vec();
    let (once, each) = line.split_once("...").unwrap_or((line, ""));
    let each = (0..size).map(|number| words(&each.replace('#', &number.to_string())));
    match once {
        "" => each.flat_map(frame).collect(),
        _ => frame(words(once).into_iter().chain(each.flatten()).collect()),
    }
}

/// The replies are not decoded, since that would be timed too.
fn time(client: &mut Client, frames: &[u8]) -> Result<f64> {
    let (started, mut replies, mut piece) = (Instant::now(), b"\n".to_vec(), vec![0; 1 << 20]);
    client.send_raw(frames);
    client.begin("PING");
    while !replies.ends_with(b"+PONG\r\n") {
        let bytes = client.stream().read(&mut piece)?;
        ensure!(bytes > 0, "the server has closed the connection");
        replies.extend(&piece[..bytes]);
    }
    let seconds = started.elapsed().as_secs_f64();
    let error = replies.split(|byte| *byte == b'\n').find(|line| line.starts_with(b"-"));
    ensure!(error.is_none(), "{}", error.unwrap_or_default().escape_ascii());
    Ok(seconds)
}
