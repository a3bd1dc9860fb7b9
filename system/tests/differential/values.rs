//! Random chains, and values whole and damaged.

use fastrand::Rng;
use k8s_enc::config::{Config, Loader, ProviderConfig, Rule};
use k8s_enc::kms::Version;
use k8s_enc::{Chain, Key};

use super::{call, pick, start};
use testkit::plugins::Plugin;
use testkit::support::cx;

const NAMES: [&str; 6] = ["a", "a:b", "a:", "a:0123456789abcde", "key1", "clé"];
const VALUES_PER_CHAIN: u64 = 50;

#[test]
fn reads_and_writes_agree_with_go() {
    let ((mut go, mut rng, cases), plugin) = (start(), Plugin::started());
    let (mut opened, mut failed, mut excused) = (0, 0, 0);
    for _ in 0..cases.div_ceil(VALUES_PER_CHAIN) {
        let providers = providers(&mut rng, &plugin);
        plugin.set_key_id(pick(&mut rng, &["kek-1", "kek-2"]));
        let mut writers: Vec<_> = (0..3).map(|_| rng.choice(&providers).unwrap().clone()).collect();
        writers.push(provider(&mut rng, &plugin, 0));
        let writers: Vec<_> = writers.into_iter().map(|provider| load(vec![last_key(provider)]).1).collect();

        plugin.set_key_id(pick(&mut rng, &["kek-1", "kek-2"]));
        let (config, ours) = load(providers);
        go.load(config.file(), false).unwrap();
        for _ in 0..VALUES_PER_CHAIN {
            let plain = plaintext(&mut rng);
            let whole = match rng.usize(..writers.len() + 2) {
                0 => call(&mut go, "write", "secrets", &plain).ok().map(|(stored, _)| stored),
                1 => ours.transform_to_storage(&plain, &cx()).wait().ok(),
                n => writers[n - 2].transform_to_storage(&plain, &cx()).wait().ok(),
            };
            assert!(whole.is_some() || plain.starts_with(b"k8s:enc:"), "a write failed under {config:?}");
            let stored = damage(&mut rng, whole.unwrap_or(plain));

            let theirs = call(&mut go, "read", "secrets", &stored);
            let (go_panicked, theirs) =
                (theirs.as_ref().is_err_and(|error| error.starts_with("panic")), theirs.ok());
            let mine = ours
                .transform_from_storage(&stored, &cx())
                .wait()
                .ok()
                .map(|read| (read.data.to_vec(), read.stale));
            match (&mine, &theirs) {
                (Some(_), _) if mine == theirs => opened += 1,
                (None, None) => failed += 1,
                // On purpose: to Go, an entry that sees only an IV is fatal, and later ones get no turn.
                _ if go_panicked && stored.starts_with(b"k8s:enc:aescbc:") => excused += 1,
                // On purpose: Go takes what a wrong CBC key gives, if its padding passes.
                (_, Some((garbage, stale))) if !is_object(garbage) => {
                    let found_better = stored.starts_with(b"k8s:enc:aescbc:")
                        && mine.is_some_and(|(data, _)| is_object(&data));
                    assert!(
                        found_better || (stored.starts_with(b"k8s:enc:kms:v1:") && *stale),
                        "{stored:?} under {config:?}"
                    );
                    excused += 1;
                }
                _ => {
                    panic!("ours {mine:?}, Go's {theirs:?}\nfor {}\nunder {config:?}", stored.escape_ascii())
                }
            }
        }
    }
    println!("{opened} opened alike, {failed} failed alike, {excused} differed on purpose");
    assert!(opened > cases / 4 && failed > cases / 10 && excused < cases / 100);
}

fn load(providers: Vec<ProviderConfig>) -> (Config, Chain) {
    let config = Config::new([Rule::new(["secrets"], providers)]).unwrap();
    let registry = Loader::new().connector(k8s_enc::grpc::connect).build(config.clone()).unwrap();
    registry.refresh().wait().unwrap();
    (config, registry.chain("secrets"))
}

fn providers(rng: &mut Rng, plugin: &Plugin) -> Vec<ProviderConfig> {
    (0..rng.usize(1..=5)).map(|position| provider(rng, plugin, position)).collect()
}

fn provider(rng: &mut Rng, plugin: &Plugin, position: usize) -> ProviderConfig {
    let keys = |rng: &mut Rng, lens: &[usize]| {
        (0..rng.usize(1..=4))
            .map(|_| Key::new(pick(rng, &NAMES), vec![rng.u8(..2); pick(rng, lens)]))
            .collect()
    };
    match rng.u8(..9) {
        0 | 1 => ProviderConfig::Identity,
        2 | 3 => ProviderConfig::AesCbc(keys(rng, &[16, 24, 32])),
        4 | 5 => ProviderConfig::AesGcm(keys(rng, &[16, 24, 32])),
        6 => ProviderConfig::Secretbox(keys(rng, &[32])),
        7 => ProviderConfig::Kms(plugin.entry(Version::V1, pick(rng, &NAMES))),
        _ => ProviderConfig::Kms(plugin.entry(Version::V2, &format!("kms{position}"))),
    }
}

fn last_key(mut provider: ProviderConfig) -> ProviderConfig {
    if let ProviderConfig::AesCbc(keys) | ProviderConfig::AesGcm(keys) | ProviderConfig::Secretbox(keys) =
        &mut provider
    {
        keys.reverse();
    }
    provider
}

fn plaintext(rng: &mut Rng) -> Vec<u8> {
    let (start, len) =
        (pick(rng, &[&b"k8s\0"[..], b"k8s\0", b"\xd9\xd9\xf7", b"", b"k8s:enc:"]), pick(rng, &[1, 40, 300]));
    start.iter().copied().chain((0..rng.usize(..len)).map(|_| rng.u8(..))).collect()
}

fn is_object(data: &[u8]) -> bool {
    data.starts_with(b"k8s\0") || data.starts_with(b"\xd9\xd9\xf7")
}

fn damage(rng: &mut Rng, mut value: Vec<u8>) -> Vec<u8> {
    let at = rng.usize(..=value.len());
    match rng.u8(..12) {
        0 => value.truncate(at),
        1 => value.truncate(value.len().saturating_sub(pick(rng, &[12, 16, 28, 32]))),
        2 | 3 if at < value.len() => value[at] ^= 1 << rng.u8(..8),
        4 => value.insert(at, rng.u8(..)),
        // Fields of every wire type, known and not, which a KMS v2 value may well survive.
        5 | 6 => {
            let bytes = [
                0, 1, 2, 0x08, 0x10, 0x12, 0x22, 0x28, 0x2a, 0x2b, 0x2c, 0x30, 0x32, 0x33, 0x34, 0x35, 0x80,
                0xff,
            ];
            value.extend((0..pick(rng, &[2, 2, 3, 4, 5, 11])).map(|_| pick(rng, &bytes)));
        }
        _ => {}
    }
    value
}
