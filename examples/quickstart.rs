//! Opens a Secret that kube-apiserver wrote, finds it stale under a rotated config, and rewrites it.
//!
//!     cargo run --example quickstart

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_enc::config::{Config, Registry};
use k8s_enc::{Context, Header, Opened};

/// Taken from etcd under kube-apiserver 1.34.3.
const ETCD_KEY: &str = "/registry/secrets/shop/t1";
const STORED: &str = "\
    azhzOmVuYzphZXNjYmM6djE6a2V5MToZw57Y2Cj/zP1Wj9yn7XvwLiZr9OP7Xp1qtSnb2EDRYt/ELdc/n+5k7oQvf8p91++t4ezs\
    iKiidfM4JCcJseS0+DUOys9HdNjjVYdwojO/+ye9dTJAS4h8KbcgHgMwoIP4m+KjrLiIPp05U72AsZ8zjAS9YXq9Sh/3i2XuK/dR\
    JjovmmvUJGI/EqdLu9Mch2OwucDxc4PPzJ3gHldP/rxZSJCMrJ+/ITTqUessFupPpGaPn8xGSOuq6/asXDRj6gg=";

/// The cluster's config, after a new key was put in front of `key1`. Both are public test keys.
const ROTATED: &str = "
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - aesgcm:
          keys: [{name: key2, secret: GI5lNuze912KEDEEn5PpZCL2wWHjKxku3CYBebAlvgE=}]
      - aescbc:
          keys: [{name: key1, secret: XTyiGjgl19IxldF9bAlDFkP/JL3/BVoNq0/zwFU+cjk=}]
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let chain = Registry::new(Config::parse(ROTATED)?)?.chain("secrets");
    let cx = Context::new(ETCD_KEY);

    let stored = BASE64_STANDARD.decode(STORED)?;
    let Opened { data, stale, .. } = chain.transform_from_storage(&stored, &cx).now()?;
    println!("{ETCD_KEY}");
    println!("  stored:    {}, {} bytes of plaintext, stale: {stale}", Header::parse(&stored)?, data.len());

    let rewritten = chain.transform_to_storage(&data, &cx).now()?;
    let Opened { data, stale, .. } = chain.transform_from_storage(&rewritten, &cx).now()?;
    println!(
        "  rewritten: {}, {} bytes of plaintext, stale: {stale}",
        Header::parse(&rewritten)?,
        data.len()
    );
    Ok(())
}
