crate::golden::scripts!("keys": expiry, moving, sorting, inspecting);
