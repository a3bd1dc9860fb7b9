//! Rotates the key of 10,000 Secrets in memory, for one pretend API server.
//!
//!     cargo run --features rotation --example rotation

use k8s_enc::config::{Config, Loader, ProviderConfig, Registry, Rule};
use k8s_enc::rotation::{ClusterState, MemoryStore, Operator, Plan, RewriteOptions, Scan};
use k8s_enc::{Context, Key, Result, Secret};

fn main() -> Result<()> {
    pollster::block_on(rotate())
}

async fn rotate() -> Result<()> {
    let old = ProviderConfig::AesCbc(vec![Key::new("key1", Secret::generate()?)]);
    let current = Config::new([Rule::new(["secrets"], [old])])?;
    let (store, chain) = (MemoryStore::new(), Registry::new(current.clone())?.chain("secrets"));
    for i in 0..10_000 {
        let key = format!("/registry/secrets/demo/s{i}");
        let stored = chain.transform_to_storage(br#"{"kind":"Secret"}"#, &Context::new(&key)).await?;
        store.put(key, stored);
    }
    let scan = Scan::new(&store);
    println!("{}", scan.census().await?);

    let mut plan = Plan::new_key(&current, "key2")?;
    let early = scan.verify(&Registry::new(plan.target().clone())?).await?;
    println!("Dropping key1 now would lose {} values.", early.summary().failed);

    plan.run(&scan, &Loader::new(), RewriteOptions::new(), &mut Server { loaded: current }).await?;
    println!("{}", scan.census().await?);
    Ok(())
}

/// An API server that loads a file the moment it is given it.
struct Server {
    loaded: Config,
}

impl Operator for Server {
    /// A real operator stores `plan.to_bytes()`, and resumes from that after a crash.
    async fn save(&mut self, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        println!("The server loads {}.", config.hash());
        self.loaded = config.clone();
        Ok(())
    }

    async fn look(&mut self) -> Result<ClusterState> {
        ClusterState::of_hashes([self.loaded.hash()])
    }

    async fn snapshot(&mut self) -> Result<()> {
        println!("A real operator takes a snapshot now.");
        Ok(())
    }
}
