//! Clients that keep a cursor in a double, as JavaScript and Lua do.

use resp::Value;

use crate::node::{Node, items};

const NAMES: usize = 1000;
/// Each scan, with how many values it gives in all.
const SCANS: [(&str, usize); 4] =
    [("SCAN", NAMES + 3), ("HSCAN h", 2 * NAMES), ("SSCAN s", NAMES), ("ZSCAN z", 2 * NAMES)];

fn filled() -> Node {
    let mut node = Node::new();
    for (command, word) in
        [("MSET", "n# v"), ("HSET h", "n# v"), ("SADD s", "n#"), ("ZADD z", "1 n#")]
    {
        let words: Vec<_> = (0..NAMES).map(|n| word.replace('#', &n.to_string())).collect();
        node.run(&format!("{command} {}", words.join(" ")));
    }
    node
}

#[test]
fn every_cursor_survives_a_double() {
    let mut node = filled();
    for (scan, expected) in SCANS {
        let (mut cursor, mut found, mut pages) = (0.0, 0, 0);
        while pages == 0 || cursor != 0.0 {
            let page = node.run(&format!("{scan} {cursor}"));
            let [Value::Bulk(next), values] = items(&page) else { panic!("{scan}: {page}") };
            cursor = str::from_utf8(next).unwrap().parse::<f64>().unwrap();
            assert_eq!(cursor.to_string().as_bytes(), next, "{scan}");
            (found, pages) = (found + items(values).len(), pages + 1);
        }
        assert!(found == expected && pages > 50, "{scan}: {found} in {pages} pages");
    }
}

#[test]
fn a_lua_loop_finds_every_element() {
    let mut node = filled();
    for (scan, expected) in SCANS {
        for cursor in ["cursor", "tostring(cursor)"] {
            let script = format!(
                "local cursor, found = 0, 0
                 repeat
                   local page = redis.call('{}', {cursor})
                   cursor, found = tonumber(page[1]), found + #page[2]
                 until cursor == 0
                 return found",
                scan.replace(' ', "', '")
            );
            let found = node.execute(&[b"EVAL", script.as_bytes(), b"0"]).reply.unwrap();
            assert_eq!(found, Value::Integer(expected as i64), "{scan} with {cursor}");
        }
    }
}
