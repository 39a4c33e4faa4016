//! Writes replies. Callers speak in RESP3's types, and RESP2 clients get the older form.

use bytes::Bytes;

use crate::DoubleText;

/// The protocol version that a client has chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// A buffer of encoded replies. An aggregate is its header followed by its elements.
#[derive(Debug)]
pub struct Reply {
    bytes: Vec<u8>,
    protocol: Protocol,
}

/// Where an array of a length not yet known begins.
#[must_use = "pass it to `Reply::close_array`"]
#[derive(Debug)]
pub struct OpenArray(usize);

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { bytes: Vec::new(), protocol }
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Changes the form of the replies written from now on.
    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Takes back whatever was written after the buffer was `len` bytes long.
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes.into()
    }

    /// Appends replies that are already encoded.
    pub fn raw(&mut self, encoded: &[u8]) {
        self.bytes.extend_from_slice(encoded);
    }

    pub fn ok(&mut self) {
        self.simple("OK");
    }

    pub fn simple(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// `message` starts with its code, such as `ERR`.
    pub fn error(&mut self, message: impl AsRef<[u8]>) {
        self.line(b'-', message.as_ref());
    }

    pub fn integer(&mut self, value: impl itoa::Integer) {
        self.header(b':', value);
    }

    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.bulk_with(value.len(), |bytes| bytes.extend_from_slice(value));
    }

    /// Begins a string. Its `len` bytes and a line ending must follow.
    pub fn bulk_header(&mut self, len: usize) {
        self.header(b'$', len);
    }

    /// Writes a string of `len` bytes, which `append` adds to the buffer.
    pub fn bulk_with<T>(&mut self, len: usize, append: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.bytes.reserve(len + 16);
        self.bulk_header(len);
        let outcome = append(&mut self.bytes);
        self.raw(b"\r\n");
        outcome
    }

    pub fn double(&mut self, value: f64) {
        self.double_text(DoubleText::new(value));
    }

    /// A double whose digits the caller has chosen.
    pub fn double_text(&mut self, text: impl AsRef<[u8]>) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.line(b',', text.as_ref()),
        }
    }

    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.integer(u8::from(value)),
            Protocol::Resp3 => self.line(b'#', if value { b"t" } else { b"f" }),
        }
    }

    pub fn big_number(&mut self, digits: impl AsRef<[u8]>) {
        let digits = digits.as_ref();
        match self.protocol {
            Protocol::Resp2 => self.bulk(digits.iter().map(flattened).collect::<Vec<_>>()),
            Protocol::Resp3 => self.line(b'(', digits),
        }
    }

    /// Text for people to read, which redis-cli prints without escaping.
    pub fn verbatim(&mut self, text: impl AsRef<[u8]>) {
        self.verbatim_as(*b"txt", text);
    }

    pub fn verbatim_as(&mut self, format: [u8; 3], text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if self.protocol == Protocol::Resp2 {
            return self.bulk(text);
        }
        self.header(b'=', text.len() + 4);
        self.raw(&format);
        self.raw(b":");
        self.raw(text);
        self.raw(b"\r\n");
    }

    /// A missing string.
    pub fn null(&mut self) {
        self.raw(self.either(b"$-1\r\n".as_slice(), b"_\r\n"));
    }

    /// A missing array.
    pub fn null_array(&mut self) {
        self.raw(self.either(b"*-1\r\n".as_slice(), b"_\r\n"));
    }

    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    pub fn set(&mut self, len: usize) {
        self.header(self.either(b'*', b'~'), len);
    }

    /// Something that the client did not ask for, such as a published message.
    pub fn push(&mut self, len: usize) {
        self.header(self.either(b'*', b'>'), len);
    }

    pub fn map(&mut self, pairs: usize) {
        self.header(self.either(b'*', b'%'), self.either(pairs * 2, pairs));
    }

    pub fn open_array(&mut self) -> OpenArray {
        OpenArray(self.len())
    }

    pub fn close_array(&mut self, array: OpenArray, len: usize) {
        self.insert_header(array, |reply| reply.array(len));
    }

    /// Closes an open array as a map instead.
    pub fn close_map(&mut self, array: OpenArray, pairs: usize) {
        self.insert_header(array, |reply| reply.map(pairs));
    }

    /// Closes an open array with whatever `write` puts before its elements.
    pub fn insert_header(&mut self, OpenArray(start): OpenArray, write: impl FnOnce(&mut Self)) {
        let end = self.len();
        write(self);
        let header_bytes = self.len() - end;
        self.bytes[start..].rotate_right(header_bytes);
    }

    fn either<T>(&self, resp2: T, resp3: T) -> T {
        match self.protocol {
            Protocol::Resp2 => resp2,
            Protocol::Resp3 => resp3,
        }
    }

    fn header(&mut self, kind: u8, number: impl itoa::Integer) {
        self.bytes.push(kind);
        self.raw(itoa::Buffer::new().format(number).as_bytes());
        self.raw(b"\r\n");
    }

    /// Line breaks become spaces, so that quoted user text cannot pose as another reply.
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.bytes.push(kind);
        self.bytes.extend(text.iter().map(flattened));
        self.raw(b"\r\n");
    }
}

fn flattened(&byte: &u8) -> u8 {
    if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }
}
