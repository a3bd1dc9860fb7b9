//! A host on sqlx, which links SQLite too. It rotates a key in its own database by the manual's recipe, and then
//! opens that file, `DATABASE`, as a backup of kine.

use std::env;

use k8s_enc::backup::Backup;
use k8s_enc::config::{Config, ProviderConfig, Registry, Rule};
use k8s_enc::rotation::{RewriteOptions, Scan};
use k8s_enc::{Context, Key};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};

// `run.sh` takes this from the documentation in src/rotation/mod.rs.
include!(env!("RECIPE"));

fn registry(names: &[&str]) -> Result<Registry> {
    let keys = names.iter().map(|name| Key::new(*name, [name.as_bytes()[0]; 32]));
    Registry::new(Config::new([Rule::new(["secrets"], [ProviderConfig::AesGcm(keys.collect())])])?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let path = env::var("DATABASE")?;
    let file =
        SqliteConnectOptions::new().filename(&path).create_if_missing(true).pragma("synchronous", "OFF");
    let pool = SqlitePoolOptions::new().max_connections(1).connect_with(file).await?;
    let tables = "CREATE TABLE kv (key BLOB PRIMARY KEY, value BLOB, revision INTEGER);
        CREATE TABLE counter AS SELECT 2500 AS revision";
    sqlx::raw_sql(tables).execute(&pool).await?;
    let old = registry(&["old"])?.chain("secrets");
    for revision in 1..=2500 {
        let key = format!("/registry/secrets/default/s{revision}");
        let value = old.transform_to_storage(br#"{"kind":"Secret"}"#, &Context::new(&key)).await?;
        let insert = sqlx::query("INSERT INTO kv VALUES (?, ?, ?)");
        insert.bind(key.as_bytes()).bind(value).bind(revision).execute(&pool).await?;
    }

    let store = Table(pool);
    let outdated = store.range("/registry/", None, 1).await?.records.remove(0);
    let scan = Scan::new(&store);
    let report = scan.rewrite(&registry(&["new", "old"])?, RewriteOptions::new()).await?;
    assert_eq!(report.summary().rewritten, 2500, "{report}");
    assert!(matches!(store.swap(&outdated, Bytes::new()).await?, Swap::Conflict(_)));
    println!("{}", scan.verify(&registry(&["new"])?).await?.proof_with_nothing_stale()?);

    let as_kine =
        "CREATE TABLE kine (id INTEGER PRIMARY KEY, name, created, deleted, create_revision, prev_revision,
            lease, value, old_value);
        INSERT INTO kine SELECT revision, CAST(key AS TEXT), 1, 0, 0, 0, 0, value, NULL FROM kv";
    sqlx::raw_sql(as_kine).execute(&store.0).await?;
    store.0.close().await;
    println!("{}", Scan::new(&Backup::open(path)?).audit().await?);
    Ok(())
}
