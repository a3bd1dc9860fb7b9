//! Time and memory below each limit and past it, each in a process capped at 1 GiB and 10 s.
//!
//!     cargo bench -p benches --bench limits

use benches::{ETCD_KEY, chain, child, config, keys, object, provider, read, write};
use k8s_enc::config::{Config, Loader, MAX_FILE_LEN, ProviderConfig, Registry};
use k8s_enc::rotation::Plan;
use k8s_enc::{Context, Key, MAX_VALUE_LEN};

const HEAD: &str = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n";

const GROWING: [(&str, [usize; 3]); 4] = [
    ("aesgcm value, written and read: bytes", [600_000, 6_000_000, 60_000_000]),
    ("config, loaded: rules", [200, 2_000, 20_000]),
    ("key list, loaded and used: keys", [300, 3_000, 30_000]),
    ("keys of one name, all tried: keys", [300, 3_000, 30_000]),
];

const REFUSED: [&str; 10] = [
    "value over 64 MiB",
    "KMS v2 value of 64 MiB of annotations",
    "config over 4 MiB",
    "endless config file",
    "4 MiB of YAML nesting",
    "4 MiB of JSON nesting",
    "aliases for 9^19 values",
    "4 MiB of values",
    "4 MiB of faults",
    "rotation state over 32 MiB",
];

fn main() {
    if let Some(args) = child::job() {
        cap(libc::RLIMIT_AS as _, 1 << 30);
        cap(libc::RLIMIT_CPU as _, 10);
        return match args.get(1) {
            Some(size) => grow(&args[0], size.parse().unwrap()),
            None => refuse(&args[0]),
        };
    }
    println!("| Input | Size | ms | Peak MiB |\n|---|--:|--:|--:|");
    for (name, size) in GROWING.into_iter().flat_map(|(name, sizes)| sizes.map(|size| (name, size))) {
        let (seconds, peak) = child::run(&[name, &size.to_string()]);
        println!("| {name} | {size} | {:.1} | {peak:.0} |", seconds * 1e3);
    }
    println!("\n| Refused | ms | Peak MiB, with the input |\n|---|--:|--:|");
    for name in REFUSED {
        let (seconds, peak) = child::run(&[name]);
        println!("| {name} | {:.2} | {peak:.0} |", seconds * 1e3);
    }
}

fn cap(resource: i32, limit: u64) {
    // SAFETY: the pointer is to a whole `rlimit`.
    assert_eq!(
        unsafe { libc::setrlimit(resource as _, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) },
        0
    );
}

fn grow(name: &str, size: usize) {
    let use_last_key = |keys: Vec<Key>| {
        let [all, last] = [0, size - 1].map(|from| config(ProviderConfig::AesGcm(keys[from..].to_vec())));
        let stored = write(&chain(&last, Loader::new()), &object(256));
        child::measure(|| read(&chain(&Config::parse(all.file()).unwrap(), Loader::new()), &stored));
    };
    match GROWING.iter().position(|(known, _)| *known == name).unwrap() {
        0 => {
            let (chain, plain) = (chain(&config(provider("aesgcm")), Loader::new()), object(size));
            child::measure(|| read(&chain, &write(&chain, &plain)));
        }
        1 => {
            let key = "{name: key1, secret: AQEBAQEBAQEBAQEBAQEBAQ==}";
            let rule =
                |i| format!("- resources: [r{i}.example.com]\n  providers: [aesgcm: {{keys: [{key}]}}]\n");
            let file = HEAD.to_owned() + &(0..size).map(rule).collect::<String>();
            child::measure(|| drop(Registry::new(Config::parse(file).unwrap()).unwrap()));
        }
        2 => use_last_key(keys(size)),
        _ => use_last_key((0..size).map(|i| Key::new("key", i.to_le_bytes().repeat(4))).collect()),
    }
}

fn refuse(name: &str) {
    let value = |stored: Vec<u8>| {
        let chain = chain(&config(provider("kmsv2")), Loader::new());
        child::measure(|| {
            drop(chain.transform_from_storage(&stored, &Context::new(ETCD_KEY)).wait().unwrap_err())
        });
    };
    let file = |text: String| child::measure(|| drop(Config::parse(&text).unwrap_err().to_string()));
    let most = MAX_FILE_LEN - 200;
    match REFUSED.iter().position(|known| *known == name).unwrap() {
        0 => value(vec![1; MAX_VALUE_LEN + 1]),
        1 => {
            let entry = |i: usize| format!("\x22\x0c\x0a\x0a{i:08}.a").into_bytes();
            value(
                b"k8s:enc:kms:v2:kms:"
                    .iter()
                    .copied()
                    .chain((0..).flat_map(entry))
                    .take(MAX_VALUE_LEN)
                    .collect(),
            );
        }
        2 => file("#".repeat(MAX_FILE_LEN + 1)),
        3 => child::measure(|| drop(Config::load("/dev/zero").unwrap_err())),
        4 => file("[".repeat(most)),
        5 => file(format!("{{\"a\":{}{}}}", "[".repeat(most / 2), "]".repeat(most / 2))),
        6 => {
            let level = |i: usize| format!("a{i}: &a{i} [{}]\n", format!("*a{},", i - 1).repeat(9));
            file("a0: &a0 x\n".to_owned() + &(1..20).map(level).collect::<String>());
        }
        7 => file(format!("{HEAD} [{}]", "1,".repeat(most / 2))),
        8 => file(format!("{HEAD}{}", "- {}\n".repeat(most / 5))),
        _ => {
            let state = vec![b' '; (32 << 20) + 1];
            child::measure(|| drop(Plan::from_bytes(&state).unwrap_err()));
        }
    }
}
