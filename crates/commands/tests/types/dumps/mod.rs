mod payloads;

crate::golden::scripts!("dumps": restoring, streams, functions, importing);
