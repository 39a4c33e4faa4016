//! What the libraries encode, they decode; and no input makes them panic.

use std::cell::RefCell;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use resp::Value;

use super::eval;
use crate::node::Node;

const SAME: &str = "
    local function same(a, b)
      if type(a) ~= 'table' or type(b) ~= 'table' then return a == b end
      for key, value in pairs(a) do if not same(value, b[key]) then return false end end
      for key in pairs(b) do if a[key] == nil then return false end end
      return true
    end
    local value = loadstring('return ' .. ARGV[1])()";

fn lua_string(bytes: Vec<u8>) -> String {
    format!("'{}'", bytes.iter().map(|byte| format!("\\{byte:03}")).collect::<String>())
}

/// The source of a Lua value, with the given kind of numbers.
fn lua_value(number: impl Strategy<Value = String> + 'static) -> impl Strategy<Value = String> {
    let string = || vec(any::<u8>(), 0..40).prop_map(lua_string);
    let leaf = prop_oneof![number, string(), any::<bool>().prop_map(|it| it.to_string())];
    leaf.prop_recursive(4, 60, 20, move |inner| {
        let field = |(key, value): (String, String)| format!("[{key}] = {value}");
        let fields = btree_map(string(), inner.clone(), 0..20)
            .prop_map(move |fields| fields.into_iter().map(field).collect::<Vec<_>>());
        prop_oneof![vec(inner, 0..20), fields].prop_map(|items| format!("{{{}}}", items.join(",")))
    })
}

fn holds_for(inputs: impl Strategy<Value = impl AsRef<[u8]> + std::fmt::Debug>, script: &str) {
    let node = RefCell::new(Node::new());
    proptest!(|(input in inputs)| {
        prop_assert_eq!(eval(&mut node.borrow_mut(), script, &[input.as_ref()]), Value::Integer(1));
    });
}

#[test]
fn json_keeps_values_of_up_to_fourteen_digits() {
    let number = (-99_999_999_999_999i64..99_999_999_999_999, -30i32..30)
        .prop_map(|(digits, exponent)| format!("{digits}e{exponent}"));
    let script = format!("{SAME} return same(value, cjson.decode(cjson.encode(value)))");
    holds_for(lua_value(number), &script);
}

#[test]
fn message_pack_keeps_every_value() {
    let number = prop_oneof![
        (any::<i64>(), 0u32..64).prop_map(|(bits, shift): (i64, u32)| (bits >> shift).to_string()),
        prop::num::f64::NORMAL.prop_map(|number| format!("{number:e}")),
        prop::num::f32::NORMAL.prop_map(|number| format!("{:e}", f64::from(number))),
    ];
    let script = format!("{SAME} return same(value, cmsgpack.unpack(cmsgpack.pack(value)))");
    holds_for(lua_value(number), &script);
}

#[test]
fn struct_keeps_fields_in_any_order_and_alignment() {
    let field = prop_oneof![
        any::<i8>().prop_map(|it| ("b", it.to_string())),
        any::<u16>().prop_map(|it| ("H", it.to_string())),
        (-1i32 << 23..1 << 23).prop_map(|it| ("i3", it.to_string())),
        any::<i32>().prop_map(|it| ("l", it.to_string())),
        prop::num::f64::NORMAL.prop_map(|it| ("d", format!("{it:e}"))),
        vec(any::<u8>(), 3).prop_map(|it| ("c3", lua_string(it))),
        vec(1..=255u8, 0..9).prop_map(|it| ("s", lua_string(it))),
    ];
    let record = ("[<>](![1248])? ", vec(field, 1..9)).prop_map(|(settings, fields)| {
        let (format, values): (String, Vec<_>) = fields.into_iter().unzip();
        format!("{{'{settings}{format}', {}}}", values.join(","))
    });
    let script = "local packed = struct.pack(unpack(value))
                  value[#value + 1] = #packed + 1
                  return same(value, {value[1], struct.unpack(value[1], packed)})";
    holds_for(record, &format!("{SAME} {script}"));
}

#[test]
fn malformed_input_gives_an_error_that_a_script_can_catch() {
    let pieces = r#"(\\u|d8|00|0x|1e|[-+.,:"\\\[\]{}%()^$*?!<>bcfisn0-9]){0,12}"#;
    let input = prop_oneof![vec(any::<u8>(), 0..30), pieces.prop_map(String::into_bytes)];
    let script = "
        for _, f in ipairs{cjson.decode, cmsgpack.unpack, struct.unpack, string.find, string.gsub} do
          local text = ARGV[1]
          local ok, why = pcall(function()
            if f == cjson.decode then f(text) else f(text, text, f == string.gsub and text or nil) end
          end)
          if not ok and not why:find('^user_script:') then return why end
        end
        return 1";
    holds_for(input, script);
}
