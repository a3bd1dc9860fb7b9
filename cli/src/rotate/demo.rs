//! A whole rotation in memory.

use k8s_enc::config::{Config, Loader, ProviderConfig, Registry, Rule};
use k8s_enc::rotation::{MemoryStore, Operator, Plan, RewriteOptions, Scan};
use k8s_enc::{Context, Key, Secret};

use crate::common::Result;
use crate::common::output::{say, shorten_hashes};
use crate::common::progress::{clear_bar, scan_with_bar};
use crate::common::report::print_census;
use crate::common::table::print_table;

pub(crate) async fn demo() -> Result {
    let old = ProviderConfig::AesCbc(vec![Key::new("key1", Secret::generate()?)]);
    let current = Config::new([Rule::new(["secrets"], [old])])?;
    let (store, chain) = (MemoryStore::new(), Registry::new(current.clone())?.chain("secrets"));
    for i in 0..10_000 {
        let (key, object) =
            (format!("/registry/secrets/demo/s{i}"), format!(r#"{{"kind":"Secret","name":"s{i}"}}"#));
        store.put(key.clone(), chain.transform_to_storage(object.as_bytes(), &Context::new(&key)).await?);
    }
    print_census(&Scan::new(&store).census().await?)?;

    let mut plan = Plan::new_key(&current, "key2")?;
    let early = Scan::new(&store).verify(&Registry::new(plan.target().clone())?).await?;
    say(format_args!("\nDropping key1 now would lose {} values.\n", early.summary().failed))?;

    let mut server = PretendServer { loaded: current, stages: Vec::new() };
    plan.run(&scan_with_bar(&store, |_| {}), &Loader::new(), RewriteOptions::new(), &mut server).await?;
    clear_bar();
    print_table(["STAGE", "CONFIG ON THE SERVERS"], 2, server.stages)?;
    say("")?;
    print_census(&Scan::new(&store).census().await?)
}

/// One API server that loads a file the moment it is given it.
struct PretendServer {
    loaded: Config,
    stages: Vec<[String; 2]>,
}

impl Operator for PretendServer {
    /// A real operator stores `plan.to_bytes()`. This store does not outlive the process either.
    async fn save(&mut self, plan: &Plan) -> k8s_enc::Result<()> {
        if plan.checkpoint().is_none() {
            self.stages.push([plan.stage().to_string(), shorten_hashes(plan.config().hash())]);
        }
        Ok(())
    }

    async fn roll_out(&mut self, config: &Config) -> k8s_enc::Result<()> {
        self.loaded = config.clone();
        Ok(())
    }

    async fn loaded_hashes(&mut self) -> k8s_enc::Result<Vec<String>> {
        Ok(vec![self.loaded.hash().into()])
    }

    async fn snapshot(&mut self) -> k8s_enc::Result<()> {
        Ok(())
    }
}
