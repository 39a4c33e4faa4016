//! No dump makes the reader panic or allocate much, and whatever it reads is written back alike.

#![no_main]

use std::iter;

use rdb::{Kind, Part, Payload, PayloadWriter, Reader, Version};

const LIMIT: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for (header, version) in [(b"REDIS0014", Version::Redis8_8), (b"VALKEY080", Version::Valkey9)] {
        let file = [header, input].concat();
        let mut reader = Reader::new(&file[..]).expect("the header is sound").with_limit(LIMIT);
        while let Ok(Some(_)) = reader.next_item() {}

        // A checksum of zero matches anything.
        let payload = [input, &(version as u16).to_le_bytes(), &[0; 8]].concat();
        _ = rdb::read_libraries(&payload, LIMIT);
        if let Ok((kind, parts)) = read(&payload, LIMIT)
            && let Ok(written) = write(&kind, &parts, version)
        {
            let (kind_again, parts_again) =
                read(&written, usize::MAX).expect("what was written is sound");
            assert_eq!(kind_again, kind);
            // Other parts may come back in another order, or with times that had been clamped.
            let is_exact = |part: &&Part| {
                matches!(part, Part::Element(_) | Part::Scored { .. } | Part::Entry(_))
            };
            assert!(parts_again.iter().filter(is_exact).eq(parts.iter().filter(is_exact)));
        }
    }
});

fn read(payload: &[u8], limit: usize) -> rdb::Result<(Kind, Vec<Part>)> {
    let mut payload = Payload::open(payload, limit)?;
    let parts = iter::from_fn(|| payload.next_part().transpose()).collect::<Result<_, _>>()?;
    Ok((payload.kind().clone(), parts))
}

fn write(kind: &Kind, parts: &[Part], version: Version) -> rdb::Result<Vec<u8>> {
    let mut writer = PayloadWriter::new(kind, version)?;
    parts.iter().try_for_each(|part| writer.part(part))?;
    writer.finish()
}
