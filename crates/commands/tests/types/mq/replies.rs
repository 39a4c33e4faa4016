//! Reads replies for the models.

use resp::Value;

use crate::node::items;

pub type Id = (u64, u64);

pub fn string(value: &Value) -> &str {
    let Value::Bulk(text) = value else { panic!("{value} is not a string") };
    str::from_utf8(text).unwrap()
}

pub fn id_of(value: &Value) -> Id {
    let (ms, sequence) = string(value).split_once('-').unwrap();
    (ms.parse().unwrap(), sequence.parse().unwrap())
}

pub fn text(ids: &[Id]) -> String {
    ids.iter().map(|(ms, sequence)| format!("{ms}-{sequence}")).collect::<Vec<_>>().join(" ")
}

/// Each entry's id, and the value of its first field.
pub fn entries(list: &Value) -> Vec<(Id, u64)> {
    let read = |entry: &[Value]| (id_of(&entry[0]), string(&items(&entry[1])[1]).parse().unwrap());
    items(list).iter().map(items).map(read).collect()
}
