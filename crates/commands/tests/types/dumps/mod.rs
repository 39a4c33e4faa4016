mod payloads;

crate::golden::scripts!("dumps": restoring, streams, queues, functions, importing);
