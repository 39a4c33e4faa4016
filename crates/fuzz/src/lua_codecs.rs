//! No input makes `cjson`, `cmsgpack`, `struct` or Lua's patterns panic. They may raise errors.

#![no_main]

use std::sync::Arc;

use lua::{Digest, Error, Host, Inputs, Interpreter, PermissionCheck, ScriptGuard};
use resp::Reply;

/// `pcall` passes a panic on, so it hides only Lua's errors.
const SCRIPT: &[u8] = b"
    local data, format = ARGV[1], ARGV[2]
    for _, decode in ipairs({cjson.decode, cmsgpack.unpack}) do
      local ok, value = pcall(decode, data)
      if ok then pcall(cjson.encode, value) pcall(cmsgpack.pack, value) end
    end
    pcall(struct.unpack, format, data)
    pcall(struct.size, format)
    pcall(string.gsub, data:sub(1, 16), format:sub(1, 10), format)
    return 1";

struct NoData;

impl Host for NoData {
    type Error = Error;

    fn call(&mut self, _: &[&[u8]], _: &mut Reply) -> Result<(), Error> {
        unreachable!("the script calls no command")
    }

    fn check_output(&self, _: &Reply) -> Result<(), Error> {
        Ok(())
    }

    fn memory_limit(&self) -> usize {
        lua::limits::MAX_SCRIPT_MEMORY_BYTES
    }

    fn permission_check(&self) -> PermissionCheck {
        Box::new(|_| Ok(false))
    }

    fn random(&mut self) -> fastrand::Rng {
        fastrand::Rng::with_seed(0)
    }

    fn guard(&self) -> Option<Arc<ScriptGuard>> {
        None
    }
}

libfuzzer_sys::fuzz_target!(|input: (&[u8], &[u8])| {
    let (arguments, mut reply) = (&[input.0, input.1], Reply::new(Default::default()));
    let outcome = Interpreter::with(|interpreter| {
        let script = interpreter.compile(Digest::of(SCRIPT), || Ok::<_, Error>(SCRIPT))?;
        interpreter.run(&script, Inputs { keys: &[], arguments }, &mut NoData, &mut reply)
    });
    // Only the limit on memory may stop it.
    assert!(
        outcome.is_err() || reply.as_bytes() == b":1\r\n",
        "{}",
        reply.as_bytes().escape_ascii()
    );
});
