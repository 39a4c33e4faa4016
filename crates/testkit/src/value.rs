use resp::Value;

/// Takes replies apart, in either protocol. A reply of another shape fails the test.
pub trait ValueExt {
    /// Any kind of string, but not an error.
    fn bytes(&self) -> &[u8];
    fn text(&self) -> &str;
    fn integer(&self) -> i64;
    /// The message of an error reply.
    fn error(&self) -> &str;
    fn items(&self) -> &[Value];
    /// The value called `name` in a map, or in RESP2's flat form of one.
    fn field(&self, name: &str) -> &Value;
    fn is_null(&self) -> bool;
}

impl ValueExt for Value {
    #[track_caller]
    fn bytes(&self) -> &[u8] {
        match self {
            Value::Simple(text) | Value::Bulk(text) => text,
            Value::Verbatim(text) => text.strip_prefix(b"txt:").unwrap_or(text),
            other => panic!("expected a string, got {other}"),
        }
    }

    #[track_caller]
    fn text(&self) -> &str {
        str::from_utf8(self.bytes()).expect("the string is not UTF-8")
    }

    #[track_caller]
    fn integer(&self) -> i64 {
        let Value::Integer(number) = self else { panic!("expected an integer, got {self}") };
        *number
    }

    #[track_caller]
    fn error(&self) -> &str {
        let Value::Error(message) = self else { panic!("expected an error, got {self}") };
        str::from_utf8(message).expect("the error is not UTF-8")
    }

    #[track_caller]
    fn items(&self) -> &[Value] {
        match self {
            Value::Array(items) | Value::Set(items) | Value::Push(items) => items,
            other => panic!("expected an array, got {other}"),
        }
    }

    #[track_caller]
    fn field(&self, name: &str) -> &Value {
        let pairs: Vec<_> = match self {
            Value::Map(pairs) => pairs.iter().map(|(key, value)| (key, value)).collect(),
            flat => flat.items().chunks_exact(2).map(|pair| (&pair[0], &pair[1])).collect(),
        };
        match pairs.into_iter().find(|(key, _)| key.bytes() == name.as_bytes()) {
            Some((_, value)) => value,
            None => panic!("no field {name:?} in {self}"),
        }
    }

    fn is_null(&self) -> bool {
        matches!(self, Value::Null | Value::NullBulk | Value::NullArray)
    }
}
