//! A ready operator, for a cluster whose config is a file and whose servers answer to shell commands.

mod disk;
mod shell;

mod servers;

mod file;

pub use self::file::FileOperator;
pub use self::servers::Servers;
