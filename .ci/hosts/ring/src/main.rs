//! A host whose TLS is on ring. It takes a census of the etcd at `URL`, with the certificate `CA`.

use std::error::Error;
use std::{env, fs};

use k8s_enc::ErrorKind;
use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::rotation::Scan;

fn main() -> Result<(), Box<dyn Error>> {
    let (url, options) = (env::var("URL")?, Options::new().ca_certificate(fs::read(env::var("CA")?)?));
    assert_eq!(EtcdStore::new([&url], &options).unwrap_err().kind(), ErrorKind::InvalidInput);

    // This installs the one provider that rustls was built with, and panics if there are two.
    #[allow(deprecated, reason = "hosts still call it")]
    rustls::ClientConfig::builder();
    let store = EtcdStore::new([&url], &options)?;
    println!("{}", pollster::block_on(Scan::new(&store).census())?);
    Ok(())
}
