use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// A certificate authority, made for one test.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate, its key, and the authorities to trust, all in PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
    pub authorities: String,
}

/// A directory whose files change as those of a Kubernetes secret do: by swapping one link.
pub struct SecretVolume(PathBuf);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().expect("cannot make a key");
        Self(CertifiedIssuer::self_signed(params, key).expect("cannot sign"))
    }

    /// An identity for `host`, which trusts this authority alone.
    pub fn issue(&self, host: &str) -> Identity {
        let params = CertificateParams::new([host.to_owned()]).expect("not a host");
        let key = KeyPair::generate().expect("cannot make a key");
        Identity {
            certificate: params.signed_by(&key, &self.0).expect("cannot sign").pem(),
            key: key.serialize_pem(),
            authorities: self.0.pem(),
        }
    }
}

impl SecretVolume {
    pub fn new(directory: &Path, identity: &Identity) -> Self {
        let volume = Self(directory.to_owned());
        volume.replace(identity);
        for name in ["tls.crt", "tls.key", "ca.crt"] {
            symlink(Path::new("..data").join(name), directory.join(name)).expect("cannot link");
        }
        volume
    }

    pub fn replace(&self, Identity { certificate, key, authorities }: &Identity) {
        let version = self.0.join(format!("..{}", fastrand::u64(..)));
        fs::create_dir_all(&version).expect("cannot make a directory");
        for (name, text) in [("tls.crt", certificate), ("tls.key", key), ("ca.crt", authorities)] {
            fs::write(version.join(name), text).expect("cannot write");
        }
        symlink(version, self.0.join("..next")).expect("cannot link");
        fs::rename(self.0.join("..next"), self.0.join("..data")).expect("cannot swap the link");
    }

    pub fn file(&self, name: &str) -> String {
        self.0.join(name).display().to_string()
    }

    /// The flags that put the client port under TLS.
    pub fn client_port_flags(&self) -> Vec<String> {
        self.flags(&[("--tls-cert-file", "tls.crt"), ("--tls-key-file", "tls.key")])
    }

    pub fn cluster_port_flags(&self) -> Vec<String> {
        self.flags(&[
            ("--cluster-tls-cert-file", "tls.crt"),
            ("--cluster-tls-key-file", "tls.key"),
            ("--cluster-tls-ca-file", "ca.crt"),
        ])
    }

    fn flags(&self, files: &[(&str, &str)]) -> Vec<String> {
        files.iter().map(|(flag, name)| format!("{flag}={}", self.file(name))).collect()
    }
}
