//! A CA with certificates for loopback, made by openssl.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::process::run;

/// Has `ca`, `server`, `client`, and the self-signed `stranger`, `expired` and `early`, each with a `.key` beside it.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Self {
        let this = Self(TempDir::new().unwrap());
        let key = |name: &str| {
            format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key")
        };
        let names = "subjectAltName=IP:127.0.0.1,DNS:localhost";
        for name in ["ca", "stranger"] {
            this.openssl(&format!("req -x509 {} -addext {names} -out {name}", key(name)));
        }
        fs::write(this.path("names"), names).unwrap();
        for name in ["server", "client"] {
            this.openssl(&format!("req {} -out request", key(name)));
            this.openssl(&format!(
                "x509 -req -in request -CA ca -CAkey ca.key -set_serial 1 -extfile names -out {name}"
            ));
        }
        // Only `openssl ca` can set both dates in every version.
        let settings = "[ca]\ndefault_ca=it\n[it]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\ndefault_md=sha256\n\
            policy=any\nx509_extensions=own\n[any]\ncommonName=supplied\n[own]\nbasicConstraints=CA:TRUE\n";
        fs::write(this.path("settings"), [settings, names].concat()).unwrap();
        fs::write(this.path("index"), "").unwrap();
        for (name, year) in [("expired", 2001), ("early", 2101)] {
            this.openssl(&format!("req {} -out request", key(name)));
            this.openssl(&format!(
                "ca -batch -notext -config settings -selfsign -keyfile {name}.key -in request -out {name} \
                 -startdate {year}0101000000Z -enddate {year}0201000000Z"
            ));
        }
        this
    }

    pub fn openssl(&self, args: &str) {
        run(Command::new("openssl").current_dir(&self.0).args(args.split(' ')), b"");
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Splits `flags` at spaces, and puts the folder in place of each `@` that has no backslash before it.
    pub fn flags(&self, flags: &str) -> Vec<String> {
        let folder = self.path("");
        flags
            .split_whitespace()
            .map(|flag| flag.replace('@', &folder).replace(&format!("\\{folder}"), "@"))
            .collect()
    }
}

/// The flags with which etcd or the shim serves only clients that have a certificate.
pub const SERVING: &str = "--cert-file=@server --key-file=@server.key --trusted-ca-file=@ca";

/// The flags with which etcdctl, the shim or `rotate` is such a client.
pub const CALLING: &str = "--cacert=@ca --cert=@client --key=@client.key";
