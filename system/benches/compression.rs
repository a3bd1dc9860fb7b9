//! Compression with aesgcm beneath it, against upstream's transformer, on objects that a real server stored.
//!
//!     testkit/tools/install.sh cluster go
//!     cargo bench -p system --bench compression

use std::fs;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use k8s_enc::compression::Compressed;
use k8s_enc::config::{CompressionConfig, Loader};
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::{Chain, Context, Result, Transformer};
use serde_json::json;

use benches::turns::{GO_TURN, cpu_time_once, fastest, round, time};
use benches::{ETCD_KEY, config, object, provider, registry, write};
use testkit::peer::Peer;
use testkit::servers::{ApiServer, Etcd, all_records, tool};

const MIN_SIZE: usize = 1024;

fn main() {
    let (config, mut go) = (config(provider("aesgcm")), Peer::start(&tool("peer")));
    let file = testkit::support::frames::file("{resources: [secrets], algorithm: Deflate}");
    go.load(config.file(), true).unwrap();
    go.load_compression(file.as_bytes()).unwrap();
    let (rules, registry) = (CompressionConfig::parse(file).unwrap(), registry(&config, Loader::new()));
    let (layer, objects) = (rules.wrap(registry.chain("secrets"), "secrets"), stored_objects());

    single(&mut go, &layer, &objects);
    list(&mut go, &layer, &objects);
    let stored = write(&registry.chain("secrets"), &object(256));
    unframed("for a resource", &layer, &registry.chain("secrets"), &stored);
    unframed(
        "by key",
        &rules.wrap_by_key(registry.by_key(KubernetesLayout::new()), KubernetesLayout::new()),
        &registry.by_key(KubernetesLayout::new()),
        &stored,
    );
}

/// The keys and values of what is long enough to compress, in a new cluster with a few objects added.
fn stored_objects() -> Vec<(String, Vec<u8>)> {
    let etcd = Etcd::started();
    let server = ApiServer::start_at(&etcd.url, None);
    let (labels, container) = (
        json!({"app": "web"}),
        json!({"name": "web", "image": "example.com/web:1.2.3", "ports": [{"name": "http", "containerPort": 8080}]}),
    );
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let deployment = json!({"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    server.create("/apis/apps/v1/namespaces/default/deployments", [deployment]);
    let (prose, json) =
        (fs::read_to_string(testkit::support::path("LICENSE-APACHE")).unwrap(), server.get("/openapi/v2"));
    let start = |len| String::from_utf8_lossy(&json.as_bytes()[..len]).into_owned();
    let texts = [("prose", prose), ("json", start(300_000)), ("long-json", start(1_000_000))];
    let config_maps = texts.map(|(name, text)| json!({"metadata": {"name": name}, "data": {"text": text}}));
    server.create("/api/v1/namespaces/default/configmaps", config_maps);
    let records = all_records(&etcd.store()).into_iter().filter(|record| record.value.len() >= MIN_SIZE);
    records.map(|record| (String::from_utf8(record.key.into()).unwrap(), record.value.into())).collect()
}

/// Both sides read what Go wrote.
fn single(go: &mut Peer, layer: &Compressed<Chain>, objects: &[(String, Vec<u8>)]) {
    let cx = Context::new(ETCD_KEY);
    let names = [
        "deployments/default/web",
        "clusterroles/system:node",
        "default/prose",
        "default/json",
        "default/long-json",
    ];
    let cases = names.map(|name| {
        let (key, plain) = objects.iter().find(|(key, _)| key.ends_with(name)).expect(name);
        let reply = go.ask(json!({"op": "write", "resource": "secrets", "key": ETCD_KEY}), plain).unwrap();
        (key, plain, BASE64.decode(reply["data"].as_str().unwrap()).unwrap())
    });
    let mut time_case = |(_, plain, stored): &(&String, &Vec<u8>, Vec<u8>)| {
        let [write, read] = round(|| {
            [
                time(|| layer.transform_to_storage(plain, &cx).now().unwrap()),
                time(|| layer.transform_from_storage(stored, &cx).now().unwrap()),
            ]
        });
        let [go_write, go_read] = [("write", &plain[..]), ("open", stored)].map(|(direction, data)| {
            let request = json!({"op": "time", "direction": direction, "resource": "secrets", "key": ETCD_KEY, "millis": GO_TURN.as_millis()});
            go.ask(request, data).unwrap()["nanos"].as_f64().unwrap()
        });
        [write, go_write, read, go_read].map(|nanos| nanos / 1e3)
    };
    println!("| Object | Bytes | Write, µs | Go's | × Go | Read, µs | Go's | × Go | Output ÷ Go's |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let times = fastest(25, || cases.iter().map(&mut time_case).collect());
    for ((key, plain, stored), [write, go_write, read, go_read]) in cases.iter().zip(times) {
        let size = layer.transform_to_storage(plain, &cx).now().unwrap().len() as f64 / stored.len() as f64;
        println!(
            "| {key} | {} | {write:.1} | {go_write:.1} | {:.2} | {read:.1} | {go_read:.1} | {:.2} | {size:.2} |",
            plain.len(),
            go_write / write,
            go_read / read
        );
    }
}

/// In CPU time, with the allocator's default settings. Each side reads what it wrote.
fn list(go: &mut Peer, layer: &Compressed<Chain>, objects: &[(String, Vec<u8>)]) {
    let plain = Vec::from_iter(objects.iter().map(|(_, plain)| plain).filter(|plain| plain.len() < 20_000));
    let picks = Vec::from_iter((0..plain.len()).cycle().take(10_000));
    let sealed =
        layer.transform_list_to_storage(picks.iter().map(|&at| (plain[at], Context::new(ETCD_KEY)))).wait();
    let stored = Vec::from_iter(sealed.into_iter().map(Result::unwrap));
    let values = Vec::from_iter(plain.iter().map(|plain| BASE64.encode(plain)));
    let request = json!({"op": "time-list", "resource": "secrets", "key": ETCD_KEY, "sizes": picks, "values": values, "millis": 300});
    let [ours, theirs] = fastest(12, || {
        let owned = stored.clone().into_iter().map(|stored| (stored, Context::new(ETCD_KEY)));
        let ours = cpu_time_once(|| {
            assert!(layer.transform_list_from_storage(owned).wait().iter().all(Result::is_ok))
        });
        vec![
            [ours, go.ask(request.clone(), &[]).unwrap()["nanos"].as_f64().unwrap()].map(|nanos| nanos / 1e6),
        ]
    })[0];
    let mean = picks.iter().map(|&at| plain[at].len()).sum::<usize>() / picks.len();
    println!(
        "\nA list of 10,000, of {} objects with a mean of {mean} bytes: {ours:.1} ms, Go's {theirs:.1} ms, {:.2} times as fast",
        plain.len(),
        theirs / ours
    );
}

fn unframed<T: Transformer>(how: &str, layer: &Compressed<T>, inner: &T, stored: &[u8]) {
    let (cx, plain) = (Context::new(ETCD_KEY), object(256));
    let read = |reader: &dyn Transformer| time(|| reader.transform_from_storage(stored, &cx).now().unwrap());
    let write = |writer: &dyn Transformer| time(|| writer.transform_to_storage(&plain, &cx).now().unwrap());
    let times = fastest(40, || vec![round(|| [read(layer), read(inner), write(layer), write(inner)])])[0];
    println!(
        "256 bytes with no frame, {how}: a read takes {:.0} ns more than {:.0}, and a write {:.0} more than {:.0}",
        times[0] - times[1],
        times[1],
        times[2] - times[3],
        times[3]
    );
}
