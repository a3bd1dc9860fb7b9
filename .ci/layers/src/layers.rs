//! The layers, and the rule that they set.

/// The modules of one parent, a layer to a line. A module may import from its own layer and from
/// earlier ones.
type Layers = &'static [&'static [&'static str]];

const CRATE: Layers = &[
    &["support"],
    &["error", "op", "observe", "secret", "value"],
    &["format"],
    &["transformer", "cipher"],
    &["kms"],
    &["chain"],
    &["resource"],
    &["compression"],
    &["config"],
    &["rotation"],
    &["backup"],
    &["net"],
    &["metrics", "testing", "tracing"],
    &["internal", "manual"],
];
const CONFIG: Layers = &[&["file"], &["change"], &["live"]];
const ROTATION: Layers = &[&["store"], &["report"], &["scan"], &["plan"], &["operator"]];
const NET: Layers = &[&["transport"], &["grpc"], &["etcd"]];

/// The layers within `parent`, if it is divided into any.
fn layers_of(parent: &[String]) -> Option<Layers> {
    match parent.join("::").as_str() {
        "" => Some(CRATE),
        "config" => Some(CONFIG),
        "rotation" => Some(ROTATION),
        "net" => Some(NET),
        _ => None,
    }
}

fn position(layers: Layers, name: &str) -> Option<usize> {
    layers.iter().position(|layer| layer.contains(&name))
}

/// Fails if `module` is not in a layer of each ancestor that has layers.
pub fn check_place(module: &[String]) -> Result<(), String> {
    for (depth, name) in module.iter().enumerate() {
        if layers_of(&module[..depth]).is_some_and(|layers| position(layers, name).is_none()) {
            return Err(format!("{} belongs to no layer", module[..=depth].join("::")));
        }
    }
    Ok(())
}

/// Fails if `module` may not name `path`. Both start at the crate's root.
pub fn check_import(module: &[String], path: &[String]) -> Result<(), String> {
    let shared = module.iter().zip(path).take_while(|(ours, theirs)| ours == theirs).count();
    let parent = &module[..shared];
    // A module may name anything inside itself, and siblings are free where their parent has no layers.
    let (Some(ours), Some(layers)) = (module.get(shared), layers_of(parent)) else { return Ok(()) };

    match path.get(shared).and_then(|theirs| position(layers, theirs)) {
        Some(theirs) if Some(theirs) <= position(layers, ours) => Ok(()),
        Some(_) => Err(format!("is in a later layer than {ours}")),
        // A parent re-exports from all of its layers, so such a path would hide the direction.
        None => {
            let facade = parent.last().map_or("lib.rs".into(), |name| format!("{name}/mod.rs"));
            Err(format!("goes through the re-exports of {facade}; name the module that defines it"))
        }
    }
}
