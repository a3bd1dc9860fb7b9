//! A layout reports only what is in the key, and the prefix that it gives a resource holds that key.

#![no_main]

use k8s_enc::resource::{KcpLayout, KubernetesLayout, Layout, Location};

libfuzzer_sys::fuzz_target!(|path: &[u8]| {
    let layouts: [(&str, &dyn Layout); 4] = [
        ("/registry/", &KubernetesLayout::new()),
        ("/", &KubernetesLayout::new().root("")),
        ("/registry/", &KcpLayout::new()),
        ("/cache/", &KcpLayout::cache_server()),
    ];
    for (root, layout) in layouts {
        // A kcp shard's layout also covers the cache server beside it.
        let is_cached = layout.id().starts_with("kcp ") && path.starts_with(b"/cache/");
        let is_inside = is_cached || path.starts_with(root.as_bytes());
        assert!(is_inside || !matches!(layout.locate(path), Location::Object(_)));
        let key = [root.as_bytes(), path].concat();
        let Location::Object(object) = layout.locate(&key) else { continue };
        let key = str::from_utf8(&key).unwrap();
        let owners: Vec<_> = object.namespace.into_iter().chain(object.cluster).collect();
        assert_eq!(key.rsplit('/').skip(1).take(owners.len()).collect::<Vec<_>>(), owners);
        assert!(!object.resource.is_empty() && !object.resource.contains(['*', '/']));
        assert!(layout.prefix_of(&object.resource).is_none_or(|prefix| key.starts_with(&prefix)));
    }
});
