mod codecs;
mod limits;

use resp::Value;

use crate::node::Node;

crate::golden::scripts!("scripting": calls, conversions, errors, libraries, registry, functions, sandbox);

fn eval(node: &mut Node, script: &str, arguments: &[&[u8]]) -> Value {
    node.execute(&[&[b"EVAL", script.as_bytes(), b"0"], arguments].concat()).reply.unwrap()
}
