//! Prints the public items in a rustdoc JSON file, one to a line.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: list-api FILE")?;
    print!("{}", public_api::Builder::from_rustdoc_json(path).omit_blanket_impls(true).build()?);
    Ok(())
}
